"""One try at a job, as the job's function sees it."""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from django.db import Error, connection, transaction
from django.db.models.functions import Now
from django.utils import timezone

from rankloop.errors import Interrupted, Refused
from rankloop.jobs.models import Job, State
from rankloop.jobs.slots import Slot
from rankloop.ml.process import ENVIRONMENT

HEARTBEAT_SECONDS = 1
CHECKPOINT_SECONDS = 300  # a subprocess that was asked to stop is killed after this long


class Crashed(Exception):
    """The subprocess was killed; another attempt may succeed."""


class Later(Exception):
    """Try the job again after a while."""

    def __init__(self, reason: str, seconds: float) -> None:
        super().__init__(reason)
        self.seconds = seconds


class Attempt:
    def __init__(self, job: Job, slot: Slot) -> None:
        self.job, self.slot = job, slot
        self.row = Job.objects.filter(pk=job.pk, attempt=job.attempt, state=State.RUNNING)
        self.folder = job.folder / f"attempt-{job.attempt}"
        self.stop = threading.Event()
        self.status: dict[str, Any] = {}
        self.leftovers = [self.folder, *self.earlier_folders()]  # deleted once the job has succeeded
        self._pace: tuple[float, int, int] | None = None  # when, at what count and of what total timing began

    def earlier_folders(self) -> list[Path]:
        """Newest first."""
        return [self.job.folder / f"attempt-{number}" for number in range(self.job.attempt - 1, 0, -1)]

    def log(self, line: str) -> None:
        with self.job.log_path.open("a", encoding="utf-8", errors="replace") as file:
            file.write(f"{timezone.now():%Y-%m-%d %H:%M:%S} {line}\n")

    def note(self, message: str, done: int = 0, total: int = 0) -> None:
        """Set the progress that the next heartbeat stores."""
        now = time.monotonic()
        if not self._pace or self._pace[2] != total or done < self._pace[1]:
            self._pace = now, done, total
        began, first, _ = self._pace
        left = (now - began) * (total - done) / (done - first) if done > first else None
        self.status = {"message": message, "done": done, "total": total, "seconds_left": left}

    def progress(self, message: str, done: int = 0, total: int = 0) -> None:
        """Note progress at a point where it is safe to stop."""
        if self.stop.is_set():
            raise Interrupted
        self.note(message, done, total)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """For every write: it happens only while this attempt is the job's current one."""
        with transaction.atomic():
            if not self.row.update(heartbeat_at=Now(), **self.status):
                raise Interrupted
            yield

    @contextmanager
    def beating(self) -> Iterator[None]:
        ended = threading.Event()

        def beat() -> None:
            while not ended.wait(HEARTBEAT_SECONDS):
                try:
                    if not self.row.update(heartbeat_at=Now(), **self.status) or self.row.filter(cancelling=True):
                        self.stop.set()
                except Error:
                    connection.close()  # the next beat connects again
            connection.close()

        thread = threading.Thread(target=beat, daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()

    def supervise(self, target: str, spec: dict[str, Any], receive: Callable[[dict[str, Any]], None]) -> Any:
        """Run model work in a subprocess (see rankloop.ml.process), pass its events on, and return its result."""
        (self.folder / "spec.json").write_text(json.dumps(spec, default=str))
        outcome: dict[str, Any] = {}
        with (
            self.job.log_path.open("ab") as log,
            subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", "rankloop.ml.process", target, "spec.json"],
                cwd=self.folder,  # where no Hub id can happen to name a folder
                env=ENVIRONMENT | os.environ,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                pass_fds=[self.slot.descriptor],
                start_new_session=True,  # Ctrl-C reaches the supervisor only, which then closes the pipe
            ) as child,
        ):
            threading.Thread(target=self._stop_when_asked, args=[child], daemon=True).start()
            assert child.stdout
            for event in (json.loads(line) for line in child.stdout if line.endswith(b"\n")):
                if event["event"] == "progress":
                    self.note(event["message"], event["done"], event["total"])
                elif event["event"] in ("result", "refused"):
                    outcome = event
                else:
                    receive(event)
        if "result" in outcome:
            return outcome["result"]
        if outcome:
            raise Refused(outcome["message"])
        if self.stop.is_set():
            raise Interrupted
        if child.returncode < 0:
            raise Crashed(f"The model's process was killed by signal {-child.returncode}.")
        raise Refused(f"The model's process failed: {self.job.log().strip().splitlines()[-1][:500]}")

    def _stop_when_asked(self, child: "subprocess.Popen[bytes]") -> None:
        while not self.stop.wait(HEARTBEAT_SECONDS):
            if child.returncode is not None:
                return
        assert child.stdin
        child.stdin.close()
        try:
            child.wait(CHECKPOINT_SECONDS)
        except subprocess.TimeoutExpired:
            child.kill()
