"""One run on several hosts: the worker that has the job leads, and a follower takes each further host."""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from django.db import Error, connection

from rankloop.errors import Interrupted, Refused
from rankloop.jobs import followers
from rankloop.jobs.attempt import HEARTBEAT_SECONDS, Attempt, Crashed, Later
from rankloop.jobs.models import STOPPED, Job, State


def wait_for_all(attempt: Attempt) -> None:
    if attempt.job.leader_id:
        attempt.row.update(result="ready")
    while True:
        others = followers.of(leader := followers.leader(attempt))
        if not (absent := others.exclude(state=State.RUNNING, result__isnull=False).count()):
            return
        # Two runs that each held some of the hosts would wait for one another.
        if Job.objects.filter(leader__lt=leader.pk, queue=leader.queue, state=State.QUEUED).exists():
            raise Later("An earlier run is waiting for hosts, and comes first.", 5)
        attempt.progress(f"Waiting for {absent} more of the train queue's workers")
        attempt.stop.wait(HEARTBEAT_SECONDS)


def _meeting() -> dict[str, Any]:
    with socket.socket() as free:
        free.bind(("", 0))
        return {"address": os.environ.get("RANKLOOP_ADDRESS") or socket.gethostname(), "port": free.getsockname()[1]}


@contextmanager
def gathered(attempt: Attempt, count: int) -> Iterator[dict[str, Any]]:
    """Yields what the leader adds to its spec, once every host is ready. The loss of one ends the attempt."""
    if count == 1:
        yield {}
        return
    meeting, ended = _meeting(), threading.Event()
    for index in range(1, count):
        followers.add(attempt, attempt.job.params | {"host": meeting | {"index": index}})

    def lost() -> Job | None:
        return followers.of(attempt.job).filter(state__in=STOPPED).order_by("-error").first()

    def watch() -> None:
        while not ended.wait(HEARTBEAT_SECONDS):
            with suppress(Error):
                if lost():
                    attempt.stop.set()
            connection.close()

    threading.Thread(target=watch, daemon=True).start()
    try:
        wait_for_all(attempt)
        yield {"host": meeting | {"index": 0}}
    except (Interrupted, Crashed):
        if (follower := lost()) and follower.error:
            raise Refused(f"On {follower.slot.partition('@')[0]}: {follower.error}") from None
        if follower and follower.crashes:
            raise Crashed("One of the hosts was lost.") from None
        raise
    finally:
        ended.set()
