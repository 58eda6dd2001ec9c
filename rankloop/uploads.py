"""Files waiting to be previewed, imported or indexed, where any worker finds them."""

import json
import re
import shutil
import time
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import IO, NamedTuple

from django.conf import settings

from rankloop import files, storage
from rankloop.errors import Refused
from rankloop.text.clean import clean_text

KEPT_SECONDS = 7 * 24 * 3600  # for those that were never imported, or whose import failed


class File(NamedTuple):
    name: str
    path: Path
    split: str = ""  # the one that a data set gives it


def root(scope: str) -> Path:
    return settings.HOME / "uploads" / scope


def stage(scope: str, given: Iterable[tuple[str, IO[bytes]]]) -> str:
    """Returns the upload's key. The files' own names are only ever data."""
    for old, stored_at in storage.children(root(scope)).items():
        if stored_at < time.time() - KEPT_SECONDS:
            storage.remove(old)
    folder = root(scope) / uuid.uuid4().hex
    folder.mkdir(parents=True)
    names: list[str] = []
    try:
        for name, file in given:
            with (folder / str(len(names))).open("wb") as copy:
                shutil.copyfileobj(file, copy, 2**20)
            names.append(clean_text(name))
        (folder / "names.json").write_text(json.dumps(names))
        storage.put(folder)
    except BaseException:
        files.remove(folder)
        raise
    return folder.name


def staged(scope: str, key: str) -> list[File]:
    if not re.fullmatch("[0-9a-f]{32}", key) or not storage.sizes(root(scope) / key):
        raise Refused("The upload is gone: it was imported, or is over a week old. Upload the file again.")
    names = storage.fetch(root(scope) / key) / "names.json"
    return [File(name, names.with_name(str(number))) for number, name in enumerate(json.loads(names.read_text()))]
