"""One try at a job, as the job's function sees it."""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import Error, connection, transaction
from django.db.models.functions import Now
from django.utils import timezone

from rankloop import sql, storage
from rankloop.errors import Interrupted, Refused, Unreachable
from rankloop.jobs.models import Job, State
from rankloop.jobs.slots import Slot
from rankloop.ml.process import ENVIRONMENT

HEARTBEAT_SECONDS = 1
LOG_SECONDS = 5  # between copies of a growing log to the bucket
CHECKPOINT_SECONDS = 300  # a subprocess that was asked to stop is killed after this long

Receiver = Callable[[dict[str, Any]], object]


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
        self.folder = job.attempt_folder(job.attempt)
        self.stop = threading.Event()
        self.status: dict[str, Any] = {}
        self.leftovers = job.attempt_folders()  # deleted once the job has succeeded
        self._pace: tuple[float, int, int] | None = None  # when, at what count and of what total timing began
        self._shared: dict[Path, tuple[int, int]] = {}  # the time and size of each file as it last went to the bucket

    def earlier_folders(self) -> list[Path]:
        """Newest first."""
        return self.job.attempt_folders()[1:]

    def share(self, path: Path) -> None:
        """Let other hosts see one of the job's files as it is now."""
        if settings.STORAGE_URL and self._shared.get(path) != (now := (path.stat().st_mtime_ns, path.stat().st_size)):
            ready = storage.prepare(path)
            with self.transaction():
                ready.publish(path)
            self._shared[path] = now

    def keep(self, name: str) -> None:
        """Have later attempts find this file of the attempt's folder, on any host, in place of earlier ones."""
        self.share(self.folder / name)
        for folder in self.earlier_folders():
            storage.remove(folder / name)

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
            if connection.vendor == "postgresql":  # or a worker that freezes here holds its locks for ever
                sql.execute(f"SET LOCAL idle_in_transaction_session_timeout = {settings.JOB_STALE_SECONDS * 1000:.0f}")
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

        def share_log() -> None:
            while settings.STORAGE_URL and not ended.wait(LOG_SECONDS):
                with suppress(Error, Interrupted, Refused, OSError):
                    self.share(self.job.log_path)
                connection.close()

        threads = [threading.Thread(target=each, daemon=True) for each in (beat, share_log)]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            ended.set()
            for thread in threads:
                thread.join()

    def supervise(self, target: str, spec: dict[str, Any], receive: Receiver, share: Receiver | None = None) -> Any:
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
                elif event["event"] == "saved":
                    with suppress(Unreachable):  # the run goes on, and its next save is tried again
                        self.keep(event["name"])
                elif event["event"] == "part" and share:
                    self._answer(child, share(event))
                else:
                    receive(event)
        if "result" in outcome:
            return outcome["result"]
        if outcome:
            raise Refused(outcome["message"])
        if self.stop.is_set() or not child.returncode:
            raise Interrupted
        if child.returncode < 0:
            raise Crashed(f"The model's process was killed by signal {-child.returncode}.")
        last = self.job.log_path.read_text(errors="replace").strip().rpartition("\n")[2]
        raise Refused(f"The model's process failed: {last[:500]}")

    def _answer(self, child: "subprocess.Popen[bytes]", answer: object) -> None:
        assert child.stdin
        with suppress(ValueError, BrokenPipeError):  # it has been asked to stop, or has died
            os.write(child.stdin.fileno(), json.dumps(answer).encode() + b"\n")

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
