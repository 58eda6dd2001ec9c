"""Creating jobs and moving them between states. Every move is a conditional UPDATE, so races have one winner."""

import threading
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.db.models.functions import Now

from rankloop import storage
from rankloop.errors import Refused
from rankloop.jobs import slots
from rankloop.jobs.models import ACTIVE, STOPPED, Job, State

wake = threading.Event()  # spares a job queued by this process the wait for its dispatcher's next tick


@transaction.atomic
def enqueue(kind: str, title: str, scope: str, params: dict[str, Any], after: Iterable[Job] = (), **more: Any) -> Job:
    queue = settings.JOB_KINDS[kind][1]
    job = Job.objects.create(kind=kind, queue=queue, title=title, scope=scope, params=params, **more)
    job.after.add(*after)
    transaction.on_commit(wake.set)
    return job


def ready() -> QuerySet[Job]:
    """Queued jobs that wait for no other, and for no time."""
    due = Q(not_before=None) | Q(not_before__lte=Now())
    return Job.objects.filter(due, state=State.QUEUED).exclude(after__state__in=(*ACTIVE, *STOPPED))


def cancel(job: Job) -> None:
    """A running job stops at its next safe point, keeping what it needs to resume."""
    row = Job.objects.filter(pk=job.pk)
    if not row.filter(state=State.QUEUED).update(state=State.CANCELLED, finished_at=Now()):
        row.filter(state=State.RUNNING).update(cancelling=True)


@transaction.atomic
def resume(job: Job) -> None:
    """Queue a failed or cancelled job again, with the stopped jobs that it waits for."""
    fresh = {"error": "", "message": "", "cancelling": False, "crashes": 0, "finished_at": None, "published_at": None}
    if not Job.objects.filter(pk=job.pk, state__in=STOPPED).update(state=State.QUEUED, announced=False, **fresh):
        raise Refused(f"Job {job.pk} has not failed or been cancelled, so there is nothing to resume.")
    for earlier in job.after.filter(state__in=STOPPED):
        resume(earlier)


def discard(job: Job) -> None:
    storage.remove(job.folder)
    job.delete()


def put_back(attempts: QuerySet[Job], *, crashed: bool) -> None:
    """End running attempts that neither succeeded nor failed."""
    attempts = attempts.filter(state=State.RUNNING)
    attempts.filter(Q(cancelling=True) | Q(leader__isnull=False)).update(
        state=State.CANCELLED, finished_at=Now(), crashes=F("crashes") + int(crashed)
    )
    if crashed:
        attempts.filter(crashes__gte=settings.JOB_MAX_CRASHES - 1).update(
            state=State.FAILED,
            finished_at=Now(),
            error=f"Its process died {settings.JOB_MAX_CRASHES} times; the usual cause is too little memory.",
        )
    attempts.update(state=State.QUEUED, crashes=F("crashes") + int(crashed), published_at=None, seconds_left=None)


def dismiss_followers() -> None:
    """Those whose leader's attempt is over."""
    followers = Job.objects.filter(state__in=ACTIVE, leader__isnull=False, cancelling=False)
    for job in followers.exclude(leader__state=State.RUNNING, leader__attempt=F("leader_attempt")):
        cancel(job)


def recover() -> None:
    """Queue the jobs of dead workers again, and fail those that wait for a job which will not succeed."""
    # The database's clock, as for the heartbeats: hosts' clocks may differ.
    stale = Q(heartbeat_at__lt=Now() - timedelta(seconds=settings.JOB_STALE_SECONDS))
    for job in Job.objects.filter(state=State.RUNNING).annotate(stale=stale):
        if not slots.held_here(job.slot) and (job.stale or slots.abandoned(job.slot)):
            put_back(Job.objects.filter(pk=job.pk, attempt=job.attempt), crashed=True)
    dismiss_followers()
    doomed = Job.objects.filter(state=State.QUEUED, after__state__in=STOPPED)
    for pk, title, why in doomed.values_list("pk", "after__title", "after__error"):
        error = f"It needs “{title}”, which did not finish. {why}".strip()
        Job.objects.filter(pk=pk, state=State.QUEUED).update(state=State.FAILED, finished_at=Now(), error=error)
