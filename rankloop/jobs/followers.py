"""Jobs by which other workers join one attempt at a job. They end with it, and are never tried again.

A follower has its leader's kind, and runs the function `follow` beside that kind's own.
"""

from typing import Any

from django.conf import settings
from django.db.models import QuerySet

from rankloop.errors import Interrupted
from rankloop.jobs import services, slots
from rankloop.jobs.attempt import Attempt
from rankloop.jobs.models import Job, State, Worker


def add(attempt: Attempt, params: dict[str, Any]) -> None:
    job = attempt.job
    with attempt.transaction():
        services.enqueue(job.kind, f"Part of “{job.title}”", "", params, leader=job, leader_attempt=job.attempt)


def of(leader: Job) -> QuerySet[Job]:
    return Job.objects.filter(leader=leader, leader_attempt=leader.attempt)


def leader_row(attempt: Attempt) -> QuerySet[Job]:
    """The row of the job that an attempt works for, its own or its leader's, while that attempt at it lasts."""
    job = attempt.job
    if not job.leader_id:
        return attempt.row
    return Job.objects.filter(pk=job.leader_id, attempt=job.leader_attempt or 0, state=State.RUNNING)


def leader(attempt: Attempt, *, lock: bool = False) -> Job:
    row = leader_row(attempt)
    if not (job := (row.select_for_update(no_key=True) if lock else row).first()):
        raise Interrupted
    return job


def free_slots(queue: str) -> int:
    places = {place for place, queues in Worker.alive().values_list("place", "queues") if queue in queues}
    there = {slots.name(place, queue, number) for place in places for number in range(settings.JOB_SLOTS[queue])}
    return len(there - set(Job.objects.filter(state=State.RUNNING, queue=queue).values_list("slot", flat=True)))
