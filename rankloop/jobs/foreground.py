"""Running a job from a command, with its progress on standard error."""

import signal
import sys
import threading
import time
from argparse import ArgumentParser
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.db import connection
from tqdm import tqdm

from rankloop.errors import Refused
from rankloop.jobs import services, supervisor
from rankloop.jobs.models import ACTIVE, Job, State

POLL_SECONDS = 0.2
LINE_SECONDS = 10


def add_detach(parser: ArgumentParser) -> None:
    parser.add_argument("--detach", action="store_true", help="leave the job to a worker and return at once")


@contextmanager
def stages(title: str) -> Iterator[Callable[[str], None]]:
    """Progress of work that is no job. Yields the function that names what is being done."""
    with tqdm(disable=None, leave=False, bar_format="{desc} [{elapsed}]", dynamic_ncols=True) as bar:
        said_at = time.monotonic()

        def say(stage: str) -> None:
            nonlocal said_at
            bar.set_description_str(f"{title}: {stage}")
            if bar.disable and time.monotonic() - said_at > LINE_SECONDS:
                print(f"{title}: {stage}", file=sys.stderr, flush=True)
                said_at = time.monotonic()

        yield say


def _show(job: Job, ended: threading.Event) -> None:
    """A bar on a terminal; in a log, a line when the stage changes and every ten seconds."""
    with tqdm(disable=None, leave=False, bar_format="{desc} {percentage:3.0f}%|{bar}|") as bar:
        last, said_at = "", 0.0
        while not ended.wait(0.5):
            now = Job.objects.get(pk=job.pk)
            stage = now.message if now.state == State.RUNNING else "Waiting for its turn"
            count = f" {now.done:,}/{now.total:,}" if now.total else ""
            left = f", {tqdm.format_interval(now.seconds_left)} left" if now.seconds_left else ""
            if not bar.disable:
                bar.n, bar.total = now.done, now.total or 1
                bar.set_description_str(stage + count + left)
            elif stage != last or time.monotonic() - said_at > LINE_SECONDS:
                print(f"{job.title}: {stage}{count}{left}", file=sys.stderr, flush=True)
                last, said_at = stage, time.monotonic()
    connection.close()


def _see_through(job: Job) -> None:
    for earlier in job.after.filter(state__in=ACTIVE):
        _see_through(earlier)
    ended = threading.Event()
    display = threading.Thread(target=_show, args=[job, ended], daemon=True)
    display.start()
    try:
        while not supervisor.shutting_down.is_set():
            supervisor.run_job(job.pk)  # does nothing if a worker has it; then this only watches
            job.refresh_from_db()
            if not job.active:
                return
            services.recover()
            time.sleep(POLL_SECONDS)
    finally:
        ended.set()
        display.join()


def run(job: Job, first: Sequence[Job] = ()) -> Any:
    """Return the job's result once it has succeeded. Ctrl-C cancels it. Those in `first` may end in any way."""

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        print("Stopping; press Ctrl-C again to stop at once.", file=sys.stderr)
        supervisor.shut_down()

    before = signal.signal(signal.SIGINT, interrupt)
    try:
        for each in (*first, job):
            _see_through(each)
    finally:
        signal.signal(signal.SIGINT, before)
    if supervisor.shutting_down.is_set():
        services.cancel(job)
    job.refresh_from_db()
    if job.state != State.SUCCEEDED:
        raise Refused(job.error or f"Job {job.pk} was cancelled; `rankloop job resume {job.pk}` goes on with it.")
    return job.result
