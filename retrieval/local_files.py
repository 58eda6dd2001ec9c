"""The files that an operator names at a shell, with the ids that their documents get."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from rankloop.errors import Refused
from rankloop.text.clean import clean_text
from rankloop.text.decoding import check_size
from rankloop.text.documents import is_hidden
from retrieval import searching
from retrieval.models import Corpus


def listed(paths: Sequence[Path]) -> dict[Path, int]:
    """Each file, with how many parts of its path are its id: its name, and its folders from the one that was named."""
    found: dict[Path, int] = {}
    for path in (Path(os.path.abspath(each)) for each in paths):  # noqa: PTH100  (a link keeps its own name)
        check_size(path.stat().st_size, path.name)
        inside = sorted(x for x in path.rglob("*") if x.is_file() and not is_hidden(str(x.relative_to(path))))
        if path.is_dir() and not inside:
            raise Refused(f"The folder {path} has no files.")
        found |= {file: len(file.relative_to(path.parent).parts) for file in inside or [path]}
    return found


def opened(files: dict[Path, int], corpus: Corpus) -> Iterator[tuple[str, IO[bytes]]]:
    """A file that came in with a folder keeps that id when it is named by itself later."""
    ends = {
        path: [clean_text("/".join(path.parts[-count:])) for count in range(least, max(least + 1, len(path.parts)))]
        for path, least in files.items()
    }
    known = searching.opened(corpus).known([x for own in ends.values() for x in own]) if corpus.current else set()
    for path, own in ends.items():
        with path.open("rb") as file:
            yield next(filter(known.__contains__, reversed(own)), own[0]), file
