"""Files that are either whole or absent, whenever the process or the machine stops."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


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
def writing(target: Path) -> Iterator[Path]:
    """A path to write to, which replaces `target` if the block ends without an error."""
    temporary = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    try:
        yield temporary
        publish(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)
