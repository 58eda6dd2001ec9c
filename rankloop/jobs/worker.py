"""A Celery worker, and beside it the dispatcher that publishes queued rows for it."""

import logging
import os
import pkgutil
import socket
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta

from celery import signals
from django.conf import settings
from django.db import Error, connection
from django.db.models import F, Q
from django.db.models.functions import Now

from rankloop.celery import app, run_job
from rankloop.jobs import services, slots, supervisor
from rankloop.jobs.models import Job, Worker
from rankloop.storage import tidying

logger = logging.getLogger(__name__)
TICK_SECONDS = 0.5
# A message may be lost, or reach a worker with no free slot; its row is still queued, and is published again.
REPUBLISH = timedelta(seconds=3)
REPORT_SECONDS = 5
FORGOTTEN = timedelta(days=1)  # a dead worker is listed for this long


def dispatch(queues: Sequence[str]) -> None:
    for chore in settings.JOB_CHORES:
        pkgutil.resolve_name(chore)()
    for queue in queues:
        oldest = services.ready().filter(queue=queue).order_by(F("leader").asc(nulls_last=True), "id")
        for pk in oldest.values_list("id", flat=True)[: settings.JOB_SLOTS[queue]]:
            with slots.take(queue) as slot:
                if not slot:
                    break
            due = Job.objects.filter(Q(published_at=None) | Q(published_at__lt=Now() - REPUBLISH), pk=pk)
            if due.update(published_at=Now()):
                run_job.apply_async((pk,), queue=queue, retry=False)


def _identity() -> dict[str, object]:
    return {"host": socket.gethostname(), "pid": os.getpid(), "place": slots.place()}


def report(queues: Sequence[str]) -> None:
    about = {"queues": list(queues), "devices": os.environ.get("CUDA_VISIBLE_DEVICES", "")}
    if not Worker.objects.filter(**_identity()).update(seen_at=Now(), **about):
        Worker.objects.filter(seen_at__lt=Now() - FORGOTTEN).delete()
        Worker.objects.create(**_identity(), **about)


def _keep_dispatching(queues: Sequence[str]) -> None:
    failing, report_at = False, 0.0
    while not supervisor.shutting_down.is_set():
        services.wake.wait(TICK_SECONDS)
        services.wake.clear()
        try:
            if time.monotonic() >= report_at:
                report(queues)
                report_at = time.monotonic() + REPORT_SECONDS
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
    tidying.start()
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
    with suppress(Error):
        Worker.objects.filter(**_identity()).delete()
