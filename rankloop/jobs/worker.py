"""A Celery worker, and beside it the dispatcher that publishes queued rows for it."""

import logging
import pkgutil
import threading
from collections.abc import Sequence
from datetime import timedelta

from celery import signals
from django.conf import settings
from django.db import connection
from django.db.models import Q
from django.db.models.functions import Now

from rankloop.celery import app, run_job
from rankloop.jobs import services, slots, supervisor
from rankloop.jobs.models import Job

logger = logging.getLogger(__name__)
TICK_SECONDS = 0.5
# A message may be lost, or reach a worker with no free slot; its row is still queued, and is published again.
REPUBLISH = timedelta(seconds=3)


def dispatch(queues: Sequence[str]) -> None:
    for chore in settings.JOB_CHORES:
        pkgutil.resolve_name(chore)()
    for queue in queues:
        oldest = services.ready().filter(queue=queue).order_by("id").values_list("id", flat=True)
        for pk in oldest[: settings.JOB_SLOTS[queue]]:
            with slots.take(queue) as slot:
                if not slot:
                    break
            due = Job.objects.filter(Q(published_at=None) | Q(published_at__lt=Now() - REPUBLISH), pk=pk)
            if due.update(published_at=Now()):
                run_job.apply_async((pk,), queue=queue, retry=False)


def _keep_dispatching(queues: Sequence[str]) -> None:
    failing = False
    while not supervisor.shutting_down.is_set():
        services.wake.wait(TICK_SECONDS)
        services.wake.clear()
        try:
            dispatch(queues)
            failing = False
        except Exception as error:  # whatever the database or the broker does, the dispatcher outlives it
            if not failing:
                logger.warning("Jobs cannot be dispatched for now: %s", error)
            failing = True
            connection.close()


def _shut_down(**_: object) -> None:
    supervisor.shut_down()


def work(queues: Sequence[str]) -> None:
    """Run jobs until SIGINT or SIGTERM."""
    signals.worker_shutting_down.connect(_shut_down)
    threading.Thread(target=_keep_dispatching, args=[queues], daemon=True).start()
    app.Worker(
        queues=list(queues),
        pool="threads",
        # One thread more than there are slots, to turn away at once the messages that find none free.
        concurrency=1 + sum(settings.JOB_SLOTS[queue] for queue in queues),
        quiet=True,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()
