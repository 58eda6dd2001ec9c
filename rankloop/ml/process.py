"""The subprocess in which model work runs: `python -P -m rankloop.ml.process module:function spec.json`.

Events go to the supervisor as JSON lines on standard output; anything else that is printed goes to standard
error, the job's log. Answers come on standard input. When that closes, for a cancel, a shutdown or a dead worker,
the work stops.
"""

import atexit
import contextlib
import gc
import json
import os
import pkgutil
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rankloop.errors import Interrupted, Refused

# Read as the process starts. Huge pages, and freed memory that glibc keeps, spare tensors their page faults. With
# OpenMP's default spinning, two jobs that share the cores each run ten times slower than their half would allow.
ENVIRONMENT = {
    "THP_MEM_ALLOC_ENABLE": "1",
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
    "GOMP_SPINCOUNT": "1000",
}


@dataclass
class Part:
    """A range of the items of a job that several workers may share."""

    start: int
    end: int
    done: int  # the items that are finished, by anyone
    made: str = ""  # the file of its results: a follower sets it, and a leader finds it set if one has done the work


class Channel:
    """How model work reports what it does and learns that it should stop."""

    def __init__(self, deliver: Callable[[dict[str, Any]], object]) -> None:
        self.deliver = deliver
        self.stop = threading.Event()
        self._progress = "", 0, 0

    def send(self, event: str, **data: Any) -> None:
        self.deliver({"event": event, **data})

    def progress(self, message: str, done: int = 0, total: int = 0) -> None:
        self._progress = message, done, total
        self.stage("")

    def stage(self, detail: str) -> None:
        """Say which part of a long step is under way."""
        message, done, total = self._progress
        self.send("progress", message=message + f": {detail}" * bool(detail), done=done, total=total)

    def check(self, *_: object) -> None:
        """Raise once the work should stop. Takes any arguments, so that it serves as a forward hook."""
        if self.stop.is_set():
            raise Interrupted

    def parts(self, items: str, count: int, sizes: Iterator[int]) -> Iterator[Part]:
        """The ranges of a file's `count` items that fall to this process. Asking for one finishes the last."""
        start = 0
        while start < count:
            yield Part(start, end := min(count, start + next(sizes)), start)
            start = end


class Supervised(Channel):
    def __init__(self) -> None:
        super().__init__(own_output())
        self.answers: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        for line in open(0, "rb", buffering=0, closefd=False):  # noqa: SIM115  (a buffer's lock would hold up the exit)
            self.answers.put(json.loads(line))
        self.stop.set()
        self.answers.put(None)

    def parts(self, items: str, count: int, sizes: Iterator[int]) -> Iterator[Part]:
        made = ""
        while True:
            self.check()
            self.send("part", items=items, count=count, size=next(sizes), made=made)
            if not (answer := self.answers.get()):
                return self.check()
            yield (part := Part(**answer))
            made = "" if answer["made"] else part.made


def growing(first: int, factor: int, last: int) -> Iterator[int]:
    while True:
        yield first
        first = min(first * factor, last)


def own_output() -> Callable[[dict[str, Any]], None]:
    """Keep standard output for events, and return the function that sends one."""
    events, turn = os.dup(1), threading.Lock()
    os.dup2(2, 1)

    def deliver(event: dict[str, Any]) -> None:
        # A dead supervisor reads nothing, and the checkpoint must still be written.
        with turn, contextlib.suppress(BrokenPipeError), open(events, "w", closefd=False) as pipe:
            pipe.write(json.dumps(event) + "\n")

    return deliver


def outcome(target: str, spec: dict[str, Any], channel: Channel) -> dict[str, Any]:
    try:
        return {"event": "result", "result": pkgutil.resolve_name(target)(spec, channel)}
    except Refused as error:
        return {"event": "refused", "message": str(error)}


def collect_seldom() -> None:
    """Importing torch and transformers makes millions of objects that stay, and sweeping them takes seconds."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def main(target: str, spec: str) -> None:
    collect_seldom()
    channel = Supervised()
    try:
        channel.deliver(outcome(target, json.loads(Path(spec).read_text()), channel))
    except Interrupted:
        print("Stopped on request.")


if __name__ == "__main__":
    main(*sys.argv[1:])
