"""Room for one job on this host's device. A slot is a file lock, so it is free again as soon as its holders die."""

import fcntl
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO
from urllib.parse import quote

from django.conf import settings

from rankloop.home import random_value

_held: set[str] = set()


@dataclass(frozen=True)
class Slot:
    name: str
    descriptor: int  # a subprocess inherits it, and so keeps the slot until its last checkpoint is written


def _prefix() -> str:
    """Hosts may share a home, and containers a host name; a lock tells only of those that share both."""
    return f"{socket.gethostname()}@{random_value(settings.HOME, 'id', 6)}-"


def place() -> str:
    """This process's host and device."""
    return _prefix() + quote(os.environ.get("CUDA_VISIBLE_DEVICES", ""), safe="")[:100]


def name(place: str, queue: str, number: int) -> str:
    return f"{place}-{queue}-{number}"


def _lock(name: str) -> IO[str] | None:
    (settings.HOME / "slots").mkdir(exist_ok=True)
    file = (settings.HOME / "slots" / name).open("a")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file


@contextmanager
def take(queue: str) -> Iterator[Slot | None]:
    for number in range(settings.JOB_SLOTS[queue]):
        if file := _lock(own := name(place(), queue, number)):
            with file:
                _held.add(own)
                try:
                    yield Slot(own, file.fileno())
                finally:
                    _held.discard(own)
            return
    yield None


def held_here(name: str) -> bool:
    """A job of this very process is alive, however old its heartbeat is after a laptop's sleep."""
    return name in _held


def abandoned(name: str) -> bool:
    """Whether a slot is this host's and nobody holds it: no need to wait for the heartbeat to go stale."""
    if file := name.startswith(_prefix()) and _lock(name):
        file.close()
    return bool(file)
