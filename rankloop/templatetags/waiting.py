"""Why a job makes no progress."""

from collections.abc import Iterable
from datetime import timedelta

from django.conf import settings
from django.db.models.functions import Now
from django.utils import timezone

from rankloop.jobs.models import ACTIVE, Job, State, Worker

GRACE = timedelta(seconds=10)  # a server takes a moment to start its worker, and a command to take its own job
CHECKED = 8  # of a list, so that a long one costs no more queries than a round


def _stuck(job: Job, served: set[str]) -> bool:
    if job.state == State.RUNNING:  # a command runs its jobs with no worker
        stale = Now() - timedelta(seconds=settings.JOB_STALE_SECONDS)
        return job.queue not in served and Job.objects.filter(pk=job.pk, heartbeat_at__lt=stale).exists()
    if earlier := job.after.filter(state__in=ACTIVE).order_by("id").first():
        return _stuck(earlier, served)
    return job.queue not in served and job.created_at < timezone.now() - GRACE


def lacks_worker(jobs: Iterable[Job]) -> bool:
    """Whether one of them, or a job that it waits for, has no live process to run it."""
    if not (active := [job for job in jobs if job.active]):
        return False
    served = {queue for queues in Worker.alive().values_list("queues", flat=True) for queue in queues}
    return not served.issuperset(settings.JOB_SLOTS) and any(_stuck(job, served) for job in active[-CHECKED:])
