"""The whole life of an attempt: claim the row, run the job's function, record how it ended."""

import logging
import pkgutil
import shutil
import threading
import traceback
from contextlib import suppress
from datetime import timedelta

from django.conf import settings
from django.db import InterfaceError, OperationalError, connection
from django.db.models import F
from django.db.models.functions import Coalesce, Now

from rankloop.errors import Interrupted, Refused
from rankloop.jobs import services, slots
from rankloop.jobs.attempt import Attempt, Crashed, Later
from rankloop.jobs.models import Job, State

logger = logging.getLogger(__name__)
_attempts: set[Attempt] = set()
shutting_down = threading.Event()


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


def _run(attempt: Attempt) -> None:
    job = attempt.job

    def log(line: str) -> None:
        with suppress(OSError):  # a full disk must not keep the row from saying so
            attempt.log(line)

    def finish(state: State, **fields: object) -> int:
        log(f"{state.label}. {fields.get('error', '')}")
        return attempt.row.update(state=state, finished_at=Now(), seconds_left=None, **fields)

    try:
        attempt.folder.mkdir(parents=True, exist_ok=True)
        log(f"Attempt {job.attempt} started.")
        if shutting_down.is_set():
            raise Interrupted
        with attempt.beating():
            result = pkgutil.resolve_name(settings.JOB_KINDS[job.kind][0])(attempt)
    except Interrupted:
        log("Stopped.")
        services.put_back(attempt.row, crashed=False)
    except Later as later:
        log(str(later))
        attempt.row.update(not_before=Now() + timedelta(seconds=later.seconds))
        services.put_back(attempt.row, crashed=False)
    except (Crashed, OperationalError, InterfaceError) as error:
        log(str(error))
        connection.close_if_unusable_or_obsolete()
        services.put_back(attempt.row, crashed=True)
    except (Refused, OSError) as error:
        finish(State.FAILED, error=str(error))
    except Exception as error:
        logger.exception("Job %s failed", job.pk)
        log(traceback.format_exc())
        finish(State.FAILED, error=f"A fault in Rankloop ({type(error).__name__}); the job's log has the details.")
    else:
        if finish(State.SUCCEEDED, result=result, message="", done=F("total")):
            for folder in attempt.leftovers:
                shutil.rmtree(folder, ignore_errors=True)
