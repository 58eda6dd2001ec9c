"""The whole life of an attempt: claim the row, run the job's function, record how it ended."""

import errno
import logging
import pkgutil
import socket
import threading
import time
import traceback
from contextlib import suppress
from datetime import timedelta

from django.conf import settings
from django.db import Error, InterfaceError, OperationalError, connection
from django.db.models import F
from django.db.models.functions import Coalesce, Now

from rankloop import files, storage
from rankloop.errors import Interrupted, Refused, Unreachable
from rankloop.jobs import services, slots
from rankloop.jobs.attempt import Attempt, Crashed, Later
from rankloop.jobs.models import Job, State

logger = logging.getLogger(__name__)
_attempts: set[Attempt] = set()
shutting_down = threading.Event()
STORAGE_PAUSE_SECONDS = 15
DISK_FULL = "The disk is full; make room, then resume the job."


def shut_down() -> None:
    """Have this process's jobs save their state and go back in the queue."""
    shutting_down.set()
    for attempt in list(_attempts):
        attempt.stop.set()


def run_job(pk: int) -> None:
    """Do nothing unless the job is ready, a slot is free and the claim wins: a repeated message is harmless."""
    job = services.ready().filter(pk=pk).first()
    if not job or shutting_down.is_set():
        return
    with slots.take(job.queue) as slot:
        unclaimed = Job.objects.filter(pk=pk, state=State.QUEUED, attempt=job.attempt)
        if not slot:
            return
        started = {"started_at": Coalesce("started_at", Now()), "heartbeat_at": Now(), "message": "Starting"}
        if unclaimed.update(state=State.RUNNING, attempt=F("attempt") + 1, slot=slot.name, **started):
            job.attempt += 1
            attempt = Attempt(job, slot)
            _attempts.add(attempt)
            try:
                _run(attempt)
            finally:
                _attempts.discard(attempt)


def _clear(attempt: Attempt) -> None:
    """Delete all that a later attempt has no use for. A half-written checkpoint may be what fills the disk."""
    for path in attempt.folder.glob("*"):
        if path.suffix not in storage.RESUMED_FROM:
            files.remove(path)


def _call(attempt: Attempt) -> object:
    job = attempt.job
    target = settings.JOB_KINDS[job.kind][0]
    try:
        with attempt.beating():
            for name in storage.within(job.folder).values_list("name", flat=True):
                if (path := settings.HOME / str(name)) == job.log_path or path.suffix in storage.RESUMED_FROM:
                    storage.fetch(path)
            attempt.folder.mkdir(parents=True, exist_ok=True)
            attempt.log(f"Attempt {job.attempt} started on {socket.gethostname()}.")
            if shutting_down.is_set():
                raise Interrupted
            return pkgutil.resolve_name(f"{target.partition(':')[0]}:follow" if job.leader_id else target)(attempt)
    except Exception as error:
        # A full disk shows in many ways: as a library's own error, as SQLite's, or as SIGBUS in a mapped file.
        full = getattr(error, "errno", None) == errno.ENOSPC or files.is_full(settings.HOME)
        _clear(attempt)
        if full and not isinstance(error, Interrupted):
            raise Refused(DISK_FULL) from error
        raise


def _run(attempt: Attempt) -> None:
    job, began = attempt.job, time.monotonic()

    def log(outcome: str, line: str) -> None:
        facts = {"job": job.pk, "kind": job.kind, "attempt": job.attempt, "outcome": outcome}
        logger.info("Job %s: %s", job.pk, outcome, extra=facts | {"seconds": round(time.monotonic() - began, 3)})
        with suppress(OSError, Refused, Interrupted, Error):  # nothing must keep the row from saying how it ended
            attempt.log(line)
            attempt.share(job.log_path)

    def finish(state: State, **fields: object) -> int:
        log(state, f"{state.label}. {fields.get('error', '')}")
        return attempt.row.update(state=state, finished_at=Now(), seconds_left=None, **fields)

    try:
        result = _call(attempt)
    except Interrupted:
        log("stopped", "Stopped.")
        services.put_back(attempt.row, crashed=False)
    except (Later, Unreachable) as later:
        log("postponed", str(later))
        seconds = later.seconds if isinstance(later, Later) else STORAGE_PAUSE_SECONDS
        attempt.row.update(not_before=Now() + timedelta(seconds=seconds), message=str(later))
        services.put_back(attempt.row, crashed=False)
    except (Crashed, OperationalError, InterfaceError) as error:
        connection.close_if_unusable_or_obsolete()
        log("crashed", str(error))
        services.put_back(attempt.row, crashed=True)
    except (Refused, OSError) as error:
        finish(State.FAILED, error=str(error))
    except Exception as error:
        logger.exception("Job %s failed", job.pk)
        log("fault", traceback.format_exc())
        finish(State.FAILED, error=f"A fault in Rankloop ({type(error).__name__}); the job's log has the details.")
    else:
        if finish(State.SUCCEEDED, result=result, message="", done=F("total")):
            for folder in attempt.leftovers:
                storage.remove(folder)
    job.parts.filter(attempt__lte=job.attempt).delete()
    services.dismiss_followers()
