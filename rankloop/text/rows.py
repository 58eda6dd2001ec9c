"""A file as a stream of numbered rows. A row that cannot be read is passed on with the reason, never dropped."""

import codecs
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from rankloop.errors import Refused
from rankloop.text.clean import parse_json

MAX_FILE_BYTES = 4 * 2**30
MAX_UNPACKED_BYTES = 16 * 2**30
MAX_ROW_CHARACTERS = 10_000_000
BLOCK = 2**20
ROW_TOO_LONG = f"A row is longer than the limit of {MAX_ROW_CHARACTERS:,} characters."
BETWEEN_ROWS = re.compile(r"[\s,\[\]]*")
SCANNER = json.JSONDecoder(strict=False)


@dataclass(slots=True)
class Row:
    line: int
    data: Any = None
    problem: str = ""


def check_size(size: int, name: str) -> None:
    if size > MAX_FILE_BYTES:
        raise Refused(f"{name} is larger than the limit of {MAX_FILE_BYTES // 2**30} GiB; split it.")


@contextmanager
def open_text(file: io.BufferedReader, encoding: str = "") -> Iterator[IO[str]]:
    """UTF-8, -16 or -32 unless told otherwise, gzipped or not. Other encodings cannot be told apart for certain."""
    try:
        stream: Any = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
        name = codecs.lookup(encoding or json.detect_encoding(stream.peek(4)[:4])).name
        yield io.TextIOWrapper(stream, "utf-8-sig" if name == "utf-8" else name)
    except UnicodeError as error:
        raise Refused(
            f"The file is not {getattr(error, 'encoding', encoding)} text; "
            "save it as UTF-8, or name its encoding (cp1252 for Western Windows)."
        ) from None
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise Refused("The gzip file is damaged or cut short.") from None
    except LookupError as error:
        if type(error) is not LookupError:
            raise
        raise Refused(f"There is no text encoding named {encoding!r}.") from None


def lines(text: IO[str]) -> Iterator[str]:
    size = 0
    while line := text.readline(MAX_ROW_CHARACTERS + 1):
        size += len(line)
        if len(line) > MAX_ROW_CHARACTERS:
            raise Refused(ROW_TOO_LONG)
        _check_unpacked(size)
        yield line


def _check_unpacked(size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise Refused(f"The file unpacks to more than the limit of {MAX_UNPACKED_BYTES // 2**30} GiB; split it.")


def _json_row(line: int, text: str) -> Row:
    try:
        return Row(line, parse_json(text))
    except Refused as error:
        return Row(line, text, str(error))


def _json_lines(text: IO[str]) -> Iterator[Row]:
    for number, line in enumerate(lines(text), 1):
        # Files that were joined can hold a byte order mark at any line's start.
        if row := line.strip().removeprefix("\ufeff").removesuffix(","):
            yield _json_row(number, row)


def _json_document(text: IO[str]) -> Iterator[Row]:
    """The values of an array, or indented objects one after another, without holding the file in memory."""
    buffer, start, line, size = "", 0, 1, 0
    while True:
        begin = BETWEEN_ROWS.match(buffer, start).end()  # type: ignore[union-attr]
        line, start = line + buffer.count("\n", start, begin), begin
        try:
            end = SCANNER.raw_decode(buffer, start)[1]
        except (ValueError, RecursionError):
            if len(buffer) - start <= MAX_ROW_CHARACTERS and (more := text.read(BLOCK)):
                buffer, start, size = buffer[start:] + more, 0, size + len(more)
                _check_unpacked(size)
                continue
            if start == len(buffer):
                return
            raise Refused(f"The row that starts on line {line} is not valid JSON, or is too long or deep.") from None
        yield _json_row(line, buffer[start:end])
        line, start = line + buffer.count("\n", start, end), end


class Reader:
    def __init__(self, path: Path, name: str, encoding: str = "") -> None:
        self.path, self.name, self.encoding = path, name, encoding
        self.size = path.stat().st_size
        self._file: io.BufferedReader | None = None
        check_size(self.size, name)

    @property
    def position(self) -> int:
        """Bytes read so far."""
        return self._file.tell() if self._file and not self._file.closed else self.size

    def __iter__(self) -> Iterator[Row]:
        with self.path.open("rb") as self._file, open_text(self._file, self.encoding) as text:
            head = text.read(4096)
            text.seek(0)
            document = re.match(r'\s*(\[\s*[{"\]]|\{[ \t]*\n)', head)
            yield from _json_document(text) if document else _json_lines(text)
