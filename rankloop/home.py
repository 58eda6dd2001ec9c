"""The folder that holds an install's files."""

import secrets
from pathlib import Path

from rankloop.files import locked, writing


def random_value(home: Path, name: str, size: int) -> str:
    """Made on first use, and the same from then on."""
    path = home / name
    if not path.exists():
        with locked(home / "setup.lock"):  # several processes may start at once on a new home
            if not path.exists():
                with writing(path) as temporary:
                    temporary.touch(mode=0o600)
                    temporary.write_text(secrets.token_urlsafe(size))
    return path.read_text().strip()
