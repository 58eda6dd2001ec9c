"""Sharing a list of items out among the workers that have nothing else to do.

Each process asks for a range whenever it is free, so a fast one does more. Once none is left, the leader does again
the ranges that are not done. It thus waits for no follower, slow or dead, and needs to know nothing of their health.
"""

import time
from typing import Any

from django.db.models import F, Max, QuerySet, Sum

from rankloop import storage
from rankloop.jobs import followers, services
from rankloop.jobs.attempt import Attempt
from rankloop.jobs.models import Part, State

WORTH_SECONDS = 20.0  # of work left; a follower first has to load the models
SMALLEST = 8


class Sharing:
    """Answers the questions of `Channel.parts`."""

    def __init__(self, attempt: Attempt, offer: dict[str, Any] | None) -> None:
        """A leader's `offer` is the parameters of its followers; None keeps the work to itself."""
        self.attempt, self.offer, self.leader = attempt, offer, followers.leader(attempt)
        self.own = {"job": self.leader, "attempt": self.leader.attempt}
        self.doing: Part | None = None
        self.began: float | None = None

    @property
    def parts(self) -> QuerySet[Part]:
        return Part.objects.filter(**self.own)

    def __call__(self, event: dict[str, Any]) -> dict[str, Any] | None:
        self._finish(event["made"])
        leads, count = not self.attempt.job.leader_id, event["count"]
        if not leads and self._others_wait():
            return None
        done = self.parts.filter(done=True).aggregate(items=Sum(F("end") - F("start"), default=0))["items"]
        if leads:
            self._recruit(event["items"], done, count)
            if made := self.parts.filter(done=True).exclude(made="").first():
                self.parts.filter(pk=made.pk).update(made="")
                return {"start": made.start, "end": made.end, "done": done, "made": storage.local(made.made)}
        self.doing = self._next(count, event["size"]) or (self.parts.filter(done=False).first() if leads else None)
        if not self.doing and leads and self.parts.exclude(made="").exists():  # it came in just now
            return self(event | {"made": ""})
        return {"start": self.doing.start, "end": self.doing.end, "done": done, "made": ""} if self.doing else None

    def _finish(self, made: str) -> None:
        """What a follower has made goes into its leader's folder, which outlasts its own."""
        if not (part := self.doing):
            return
        self.doing, ready = None, storage.prepare(self.attempt.folder / made) if made else None
        target = self.leader.attempt_folder(self.leader.attempt) / f"part-{part.start}"
        with self.attempt.transaction():
            followers.leader(self.attempt, lock=True)
            place = storage.location_of(target) if ready else ""
            if self.parts.filter(pk=part.pk, done=False).update(done=True, made=place) and ready:
                ready.publish(target)

    def _others_wait(self) -> bool:
        return services.ready().filter(queue=self.leader.queue, leader=None).exists()

    def _recruit(self, items: str, done: int, count: int) -> None:
        self.began = self.began or time.monotonic()
        if self.offer is None or not done or (time.monotonic() - self.began) * (count - done) / done < WORTH_SECONDS:
            return
        coming_or_unfit = followers.of(self.leader).filter(state__in=[State.QUEUED, State.FAILED]).count()
        for _ in range(0 if self._others_wait() else followers.free_slots(self.leader.queue) - coming_or_unfit):
            self.attempt.share(self.attempt.folder / items)
            place = storage.location_of(self.attempt.folder / items)
            followers.add(self.attempt, self.offer | {"items": place})

    def _next(self, count: int, size: int) -> Part | None:
        with self.attempt.transaction():
            followers.leader(self.attempt, lock=True)
            start = self.parts.aggregate(end=Max("end", default=0))["end"]
            if joined := followers.of(self.leader).filter(state=State.RUNNING).count():
                # Smaller towards the end, so that little is done twice.
                size = min(size, max(SMALLEST, (count - start) // (2 * (joined + 1))))
            return Part.objects.create(**self.own, start=start, end=min(count, start + size)) if start < count else None
