"""Files that are either whole or absent, whenever the process or the machine stops."""

import fcntl
import glob
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

FULL_BYTES = 2**20
ABANDONED_SECONDS = 24 * 3600


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync(source: Path) -> None:
    for path in (*source.rglob("*"), source):
        _sync(path)


def publish(source: Path, target: Path) -> None:
    """Flush a finished file or folder to disk, then give it its final name."""
    sync(source)
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.is_dir():
        shutil.rmtree(target)
    source.replace(target)
    _sync(target.parent)


@contextmanager
def scratch(folder: Path, name: str = "scratch") -> Iterator[Path]:
    """A free path in the folder. Whatever is there when the block ends is deleted."""
    for left in folder.glob(f".{glob.escape(name)}.*.partial"):  # by a process that was killed
        with suppress(FileNotFoundError):
            if left.stat().st_mtime < time.time() - ABANDONED_SECONDS:
                remove(left)
    path = folder / f".{name}.{secrets.token_hex(4)}.partial"
    try:
        yield path
    finally:
        remove(path)


@contextmanager
def writing(target: Path) -> Iterator[Path]:
    """A path to write to, which replaces `target` if the block ends without an error."""
    with scratch(target.parent, target.name) as temporary:
        yield temporary
        publish(temporary, target)


def remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink(missing_ok=True)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """One process at a time, and one thread."""
    with path.open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def is_full(folder: Path) -> bool:
    return shutil.disk_usage(folder).free < FULL_BYTES
