"""Storing pretraining text."""

import hashlib
import io
from typing import IO, Any, cast

from django.conf import settings

from labeling.models import Project
from rankloop import files, storage
from rankloop.errors import Refused
from rankloop.text.clean import clean_text
from rankloop.text.decoding import lines, open_text, unpacked
from training.models import PretrainText


def store(project: Project, name: str, file: IO[bytes], listed: bool = True) -> PretrainText:
    """One that is not listed is offered to no run: it is for measuring."""
    digest, blank = hashlib.sha256(), True
    try:
        with files.scratch(settings.HOME) as path:
            with unpacked(io.BufferedReader(cast(Any, file))) as raw, open_text(raw) as text, path.open("wb") as copy:
                for line in lines(text):
                    blank = blank and line.isspace()
                    digest.update(encoded := clean_text(line).encode())
                    copy.write(encoded)
            if blank:
                raise Refused("The file is empty.")
            storage.put_once(path, PretrainText(sha256=digest.hexdigest()).path)
    except Refused as error:
        raise Refused(f"{name}: {error}") from None
    if not listed:
        return PretrainText(sha256=digest.hexdigest())
    defaults = {"name": clean_text(name)}
    return PretrainText.objects.get_or_create(project=project, sha256=digest.hexdigest(), defaults=defaults)[0]
