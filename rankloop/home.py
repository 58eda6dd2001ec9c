"""The folder that holds an install's files."""

import fcntl
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rankloop.files import writing


@contextmanager
def setting_up(home: Path) -> Iterator[None]:
    """One process at a time, since several may start at once on a new home."""
    with (home / "setup.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def secret_key(home: Path) -> str:
    path = home / "secret_key"
    if not path.exists():
        with setting_up(home):
            if not path.exists():
                with writing(path) as temporary:
                    temporary.touch(mode=0o600)
                    temporary.write_text(secrets.token_urlsafe(50))
    return path.read_text().strip()
