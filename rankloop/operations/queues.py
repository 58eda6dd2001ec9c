"""What the queues hold and who works on them."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.db.models import Max
from django.utils import timezone

from rankloop.jobs import services
from rankloop.jobs.models import ACTIVE, Job, State, Worker


@dataclass(frozen=True)
class Queue:
    name: str
    workers: int  # that live
    running: int
    queued: int
    ready: int  # those of the queued that wait for no other job, and for no time
    waited: float  # by the oldest of those, in seconds

    @property
    def problem(self) -> str:
        if self.workers or not self.queued:
            return ""
        jobs = "1 job" if self.queued == 1 else f"{self.queued:,} jobs"
        return f"The {self.name} queue has {jobs} and no live worker; start one with `rankloop worker`."


def summary() -> list[Queue]:
    workers = Counter(queue for queues in Worker.alive().values_list("queues", flat=True) for queue in set(queues))
    active = Counter(Job.objects.filter(state__in=ACTIVE).values_list("queue", "state"))
    times = services.ready().values_list("id", "queue", "created_at", "not_before", "heartbeat_at")
    waits: dict[str, list[float]] = {name: [] for name in settings.JOB_SLOTS}
    for _, queue, *moments in times.annotate(Max("after__finished_at")):
        waits.setdefault(queue, []).append((timezone.now() - max(filter(None, moments))).total_seconds())
    return [
        Queue(name, workers[name], active[name, State.RUNNING], active[name, State.QUEUED], len(own), max([0, *own]))
        for name, own in waits.items()
    ]


def overview() -> dict[str, Any]:
    alive = set(Worker.alive().values_list("id", flat=True))
    workers = Worker.objects.order_by("host", "id")
    running = list(Job.objects.filter(state=State.RUNNING).order_by("id"))
    for worker in workers:
        vars(worker)["alive"] = worker.pk in alive
    for job in running:
        vars(job)["host"] = job.slot.partition("@")[0]
    return {"queues": summary(), "workers": workers, "running": running}
