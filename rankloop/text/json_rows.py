"""Rows of JSON Lines and of JSON arrays."""

import json
import re
from collections.abc import Iterator
from typing import IO

from rankloop.errors import Refused
from rankloop.text import decoding
from rankloop.text.clean import parse_json
from rankloop.text.decoding import Row

BLOCK = 2**20
BETWEEN_ROWS = re.compile(r"(?:[\s,\[\]]|```\w*)*")
# SQuAD's files are one object, whose `data` holds the rows.
WRAPPER = re.compile(r'\s*\{\s*(?:"version"\s*:[^,]{1,40},\s*)?"data"\s*:\s*\[(?=\s*\{\s*"(?:title|paragraphs)")')
WRAPPER_END = re.compile(r'(?:"version"\s*:[^,{}]{1,40})?\}\s*')
SCANNER = json.JSONDecoder(strict=False)


def _json_row(line: int, text: str) -> Row:
    try:
        return Row(line, parse_json(text))
    except Refused as error:
        return Row(line, text, str(error))


def _json_lines(text: IO[str]) -> Iterator[Row]:
    for number, line in enumerate(decoding.lines(text), 1):
        # Files that were joined can hold a byte order mark at any line's start.
        if row := line.strip().removeprefix("\ufeff").removesuffix(","):
            yield _json_row(number, row)


def _json_document(text: IO[str], wrapper: str = "") -> Iterator[Row]:
    """The values of an array, or indented objects one after another, without holding the file in memory."""
    buffer, start, line = "", 0, 1 + text.read(len(wrapper)).count("\n")
    while True:
        begin = BETWEEN_ROWS.match(buffer, start).end()  # type: ignore[union-attr]
        line, start = line + buffer.count("\n", start, begin), begin
        try:
            if wrapper and not buffer.startswith("{", start):
                raise ValueError
            end = SCANNER.raw_decode(buffer, start)[1]
        except (ValueError, RecursionError):
            if len(buffer) - start <= decoding.MAX_ROW_CHARACTERS and (more := text.read(BLOCK)):
                buffer, start = buffer[start:] + more, 0
                continue
            if WRAPPER_END.fullmatch(buffer, start) if wrapper else start == len(buffer):
                return
            raise Refused(f"The row that starts on line {line} is not valid JSON, or is too long or deep.") from None
        yield _json_row(line, buffer[start:end])
        line, start = line + buffer.count("\n", start, end), end


def rows(text: IO[str], head: str) -> Iterator[Row]:
    if wrapper := WRAPPER.match(head):
        return _json_document(text, wrapper[0])
    document = re.match(r'\s*(?:```\w*\s*)?(\[\s*[{"\]]|\{[ \t]*\n)', head)
    return _json_document(text) if document else _json_lines(text)
