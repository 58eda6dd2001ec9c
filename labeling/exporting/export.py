"""An export as a stream of bytes: the same for the page, the API and the command."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from labeling.exporting.records import keep_fit, records
from labeling.formats import fields
from labeling.formats.writing import FORMATS
from labeling.models import Project
from rankloop.chunks import chunks
from rankloop.errors import Refused


def json_lines(rows: Iterable[dict[str, Any]]) -> Iterator[bytes]:
    for some in chunks(rows, 100):
        yield b"".join([orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE) for row in some])


class Export:
    def __init__(self, project: Project, name: str, split: str = "", everything: bool = False) -> None:
        if name not in FORMATS:
            raise Refused(f"There is no format {name!r}; choose from {', '.join(FORMATS)}.")
        if everything and not FORMATS[name].has_status:
            raise Refused(f"The {name} format cannot mark labels as unfit, so it never holds all; use native or pairs.")
        self.project, self.format, self.split, self.everything = project, FORMATS[name], fields.split(split), everything
        self.file_name = "-".join(filter(None, [project.slug, name, self.split])) + ".jsonl"
        self.rows = 0
        self.left_out: Counter[str] = Counter()

    def _rows(self) -> Iterator[dict[str, Any]]:
        for record, _ in records(self.project, self.split):
            if not self.everything:
                self.left_out.update(keep_fit(record))
            for row in self.format.write(record):
                self.rows += 1
                yield row

    def __iter__(self) -> Iterator[bytes]:
        return json_lines(self._rows())
