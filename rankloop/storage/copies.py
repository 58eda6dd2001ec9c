"""This host's copies of what is in the bucket. A small file for each says which key it is a copy of."""

import uuid
from pathlib import Path
from urllib.parse import quote, unquote

from django.conf import settings

from rankloop import files
from rankloop.jobs.models import Stored
from rankloop.storage import bucket


def _note(name: str) -> Path:
    (folder := settings.HOME / "copies").mkdir(exist_ok=True)
    return folder / quote(name, safe="")


def record(name: str, key: uuid.UUID) -> None:
    _note(name).write_text(key.hex)


def held() -> dict[str, tuple[str, float]]:
    """By name: the key, and when the copy was last asked for."""
    return {unquote(x.name): (x.read_text(), x.stat().st_mtime) for x in (settings.HOME / "copies").glob("*")}


def update(row: Stored) -> None:
    path, note = settings.HOME / str(row.name), _note(str(row.name))
    with files.locked(note):
        if note.read_text() != row.key.hex or not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with files.writing(path) as temporary:
                for part in row.sizes:
                    bucket.download(row.key, part, temporary / part)
        note.write_text(row.key.hex)


def drop(name: str, key: str) -> None:
    """Unless it has been replaced meanwhile."""
    with files.locked(note := _note(name)):
        if note.read_text() == key:
            files.remove(settings.HOME / name)
            note.unlink()
