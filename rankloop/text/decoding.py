"""Bytes to lines of text, within the limits that all readers share."""

import codecs
import gzip
import io
import json
import lzma
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import IO, Any, cast

from rankloop.errors import Refused

MAX_FILE_BYTES = 4 * 2**30
MAX_UNPACKED_BYTES = 16 * 2**30
MAX_GZIP_RATIO = 400
MAX_ROW_CHARACTERS = 10_000_000
ROW_TOO_LONG = f"A row is longer than the limit of {MAX_ROW_CHARACTERS:,} characters."
# What zipfile lets through from a damaged or encrypted file. It has no common base for them.
ZIP_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    struct.error,
    EOFError,
    RuntimeError,
    ValueError,
    OverflowError,
)


@dataclass(slots=True)
class Row:
    """A row that cannot be read is passed on with its problem, never dropped."""

    line: int
    data: Any = None
    problem: str = ""
    sheet: str = ""
    cells: bool = False  # from a table, where an empty value is no value and a list is written as JSON


def suffix(name: str) -> str:
    """`.csv` for `Prompts.CSV.gz`."""
    return PurePosixPath(name.lower().removesuffix(".gz")).suffix


def check_size(size: int, name: str) -> None:
    if size > MAX_FILE_BYTES:
        raise Refused(f"{name} is larger than the limit of {MAX_FILE_BYTES // 2**30} GiB; split it.")


def check_encoding(name: str) -> None:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except (LookupError, ValueError):
        raise Refused(f"There is no text encoding named {name[:40]!r}.") from None


class _Gzip(gzip.GzipFile):
    """Checks each block, so that a small file that unpacks without end is refused at once."""

    def _checked(self, block: bytes) -> bytes:
        check_unpacked(size := self.tell())
        if size > 2**24 and size > MAX_GZIP_RATIO * cast(IO[bytes], self.fileobj).tell():
            raise Refused(f"The file unpacks to over {MAX_GZIP_RATIO} times its size; import it unpacked.")
        return block

    def read(self, size: int | None = -1) -> bytes:
        return self._checked(super().read(size))

    def read1(self, size: int = -1) -> bytes:
        return self._checked(super().read1(size))


@contextmanager
def unpacked(file: io.BufferedReader) -> Iterator[Any]:
    try:
        yield _Gzip(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise Refused("The gzip file is damaged or cut short.") from None


@contextmanager
def open_text(stream: Any, encoding: str = "") -> Iterator[IO[str]]:
    """UTF-8, -16 or -32 unless told otherwise. Other encodings cannot be told apart for certain."""
    try:
        name = codecs.lookup(encoding or json.detect_encoding(stream.peek(4)[:4])).name
        yield io.TextIOWrapper(stream, "utf-8-sig" if name == "utf-8" else name)
    except UnicodeError as error:
        raise Refused(
            f"The file is not {getattr(error, 'encoding', encoding)} text; "
            "save it as UTF-8, or name its encoding (cp1252 for Western Windows)."
        ) from None


def lines(text: IO[str]) -> Iterator[str]:
    while line := text.readline(MAX_ROW_CHARACTERS + 1):
        if len(line) > MAX_ROW_CHARACTERS:
            raise Refused(ROW_TOO_LONG)
        yield line


def check_unpacked(size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise Refused(f"The file unpacks to more than the limit of {MAX_UNPACKED_BYTES // 2**30} GiB; split it.")
