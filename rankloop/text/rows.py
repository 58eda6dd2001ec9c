"""Any file as a stream of numbered rows. Its content says what kind it is; its name only settles doubts."""

import re
import tempfile
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

from rankloop.errors import Refused
from rankloop.text import decoding, json_rows, tables
from rankloop.text.clean import clean_text
from rankloop.text.decoding import Row

HEAD = 2**16
PARQUET, XLSX, XLS = b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"  # how such a file starts
LOOKS_LIKE_JSON = re.compile(r'\s*(\[\s*)?\{\s*"|\s*\[\s*"')


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """`User ID `, `user-id` and `userId` are all `userid`."""
    return "".join(filter(str.isalnum, name.casefold()))


def as_text(value: Any, what: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool | int | float):
        # A column of ids with a gap in it comes out of pandas as 7.0.
        return str(int(value) if isinstance(value, float) and value.is_integer() else value).lower()
    raise Refused(f"{what} is missing." if value is None else f"{what} must be text.")


class Reader:
    def __init__(self, path: Path, name: str, known: tables.Known, encoding: str = "") -> None:
        self.path, self.name, self.known, self.encoding = path, name, known, encoding
        self.size = path.stat().st_size
        self.position = 0  # bytes read so far
        decoding.check_size(self.size, name)

    def __iter__(self) -> Iterator[Row]:
        with self.path.open("rb") as file, decoding.unpacked(file) as stream:
            start = stream.peek(4)[:4]
            if start == b"%PDF":
                raise Refused("A PDF has no rows; save its prompts as a spreadsheet or as text, one a line.")
            if start in (PARQUET, XLSX, XLS):
                yield from self._binary(stream, start == PARQUET, packed=stream is not file)
                return
            with decoding.open_text(stream, self.encoding) as text:
                for number, row in enumerate(self._text(text)):
                    if not number % 64:  # it is a system call
                        self.position = file.tell()
                    yield row

    def _binary(self, stream: Any, is_parquet: bool, packed: bool) -> Iterator[Row]:
        def advance(share: float) -> None:
            self.position = int(share * self.size)

        with tempfile.TemporaryDirectory() as folder:
            path = self.path
            if packed:
                with (path := Path(folder, "unpacked")).open("wb") as copy:
                    while block := stream.read(2**20):
                        decoding.check_size(copy.tell() + copy.write(block), "Unpacked, it")
            yield from tables.parquet(path, advance) if is_parquet else tables.spreadsheet(path, self.known)

    def _text(self, text: IO[str]) -> Iterator[Row]:
        head = text.read(HEAD)
        text.seek(0)
        suffix = decoding.suffix(self.name)
        if suffix in (".json", ".jsonl", ".ndjson") or LOOKS_LIKE_JSON.match(head):
            return json_rows.rows(text, head)
        delimiter, header = tables.find_delimiter(head, self.known)
        # In plain text, a line further down that reads "question" is no header.
        plain = suffix in (".txt", ".text", ".md", "") and not (header and (header.line == 1 or len(header.data) > 1))
        if plain:
            return (Row(n, clean_text(line.strip())) for n, line in enumerate(decoding.lines(text), 1) if line.strip())
        return tables.delimited(text, delimiter, header, self.known)
