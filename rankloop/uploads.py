"""Files waiting in the home to be previewed, imported or indexed, where any worker finds them."""

import json
import re
import shutil
import time
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import IO, NamedTuple

from django.conf import settings

from rankloop.errors import Refused
from rankloop.files import sync
from rankloop.text.clean import clean_text

KEPT_SECONDS = 7 * 24 * 3600  # for those that were never imported, or whose import failed


class File(NamedTuple):
    name: str
    path: Path
    split: str = ""  # the one that a data set gives it


def root(scope: str) -> Path:
    return settings.HOME / "uploads" / scope


def stage(scope: str, files: Iterable[tuple[str, IO[bytes]]]) -> str:
    """Returns the upload's key. The files' own names are only ever data."""
    for old in root(scope).glob("*"):
        if old.stat().st_mtime < time.time() - KEPT_SECONDS:
            shutil.rmtree(old, ignore_errors=True)
    folder = root(scope) / uuid.uuid4().hex
    folder.mkdir(parents=True)
    names: list[str] = []
    for name, file in files:
        with (folder / str(len(names))).open("wb") as copy:
            shutil.copyfileobj(file, copy, 2**20)
        names.append(clean_text(name))
    (folder / "names.json").write_text(json.dumps(names))
    sync(folder)
    return folder.name


def staged(scope: str, key: str) -> list[File]:
    names = root(scope) / key / "names.json"
    if not re.fullmatch("[0-9a-f]{32}", key) or not names.exists():
        raise Refused("The upload is gone: it was imported, or is over a week old. Upload the file again.")
    return [File(name, names.with_name(str(number))) for number, name in enumerate(json.loads(names.read_text()))]
