"""Rows of CSV, TSV, spreadsheets and Parquet."""

import csv
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, groupby, islice
from pathlib import Path
from statistics import median_low
from typing import IO, Any

from rankloop.errors import Refused
from rankloop.text import binary, decoding
from rankloop.text.clean import clean_text
from rankloop.text.decoding import Row

Known = Callable[[str], bool]  # whether a column of this name can hold a row's main text
HEADER_ROWS = 30
DELIMITERS = ",\t;|"
WHOLE_LINE = "\x1f"  # as the delimiter of a single column, in which commas are text
MAX_SHEET_BYTES = 2**30
NO_DATA = re.compile(r"```\w*|(grand |sub)?totals?:?", re.IGNORECASE)  # as a row's first cell
ABOVE_HEADER = "rows above the header"
# A spreadsheet would run these as formulas. Text that already has an apostrophe before one gains another.
FORMULA = re.compile(r"'*[=+\-@\t\r]")

csv.field_size_limit(decoding.MAX_ROW_CHARACTERS)


def escape(cell: str) -> str:
    return f"'{cell}" if FORMULA.match(cell) else cell


def unescape(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def _filled(cells: list[Any]) -> int:
    return sum(bool(str(cell).strip()) for cell in cells)


def _header(rows: list[Row], known: Known) -> Row | None:
    """The widest of the first rows that names a known column, so a title that happens to is passed over."""
    named = [row for row in rows if not row.problem and any(known(str(cell)) for cell in row.data)]
    return max(named, key=lambda row: _filled(row.data), default=None)


def _named(cells: Iterable[Row], known: Known) -> Iterator[Row]:
    """Lists of cells to objects, by the header. Empty rows are skipped; rows above the header are reported."""
    rows = (row for row in cells if row.problem or _filled(row.data))
    head = list(islice(rows, HEADER_ROWS))
    header = _header(head, known) or max(head, key=lambda row: not row.problem and _filled(row.data), default=None)
    if not header:
        return
    names = [str(cell).strip() or f"column {number}" for number, cell in enumerate(header.data, 1)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise Refused(f"Two columns are named {repeated[0][:40]!r}.")
    for row in chain(head, rows):
        if row.line < header.line:
            yield Row(row.line, row.data, ABOVE_HEADER)
        elif row.problem:
            yield row
        elif NO_DATA.fullmatch(first := str(row.data[0]).strip()):
            yield Row(row.line, row.data, f"A row that starts with {first!r} is taken to be no data.")
        elif _filled(row.data[len(names) :]):
            yield Row(row.line, row.data, "The row has more cells than the header; a cell may lack its quotes.")
        elif row.data != header.data:  # joined files repeat it
            yield Row(row.line, dict(zip(names, row.data, strict=False)), cells=True)


def _split(lines: Iterable[str], delimiter: str, spaced: bool = False) -> Iterator[Row]:
    taken: list[str] = []

    def noting() -> Iterator[str]:
        for line in lines:
            taken.append(clean_text(line))
            yield taken[-1]

    reader = csv.reader(noting(), delimiter=delimiter, skipinitialspace=spaced, strict=True)
    while True:
        line = reader.line_num + 1
        taken.clear()
        try:
            yield Row(line, [unescape(cell) for cell in next(reader)])
        except StopIteration:
            return
        except csv.Error as error:
            problem = f"The quotes in lines {line} to {reader.line_num} do not match ({error})."
            yield Row(line, "".join(taken), problem)


def find_delimiter(head: str, known: Known) -> tuple[str, Row | None]:
    """The delimiter that gives the widest header with a known column, and that header; else the widest rows."""
    found = []
    for delimiter in (WHOLE_LINE, *DELIMITERS):
        rows = list(islice((row for row in _split(head.splitlines(True), delimiter) if _filled(row.data)), HEADER_ROWS))
        header = _header(rows, known)
        widths = [len(row.data) for row in rows if not row.problem] or [0]
        found.append(((bool(header), len(header.data) if header else median_low(widths)), delimiter, header))
    return max(found, key=lambda each: each[0])[1:]


def delimited(text: IO[str], delimiter: str, header: Row | None, known: Known) -> Iterator[Row]:
    """A space after each delimiter in the header shows that those in the rows are not text either."""
    spaced = bool(header and header.data[1:] and all(name.startswith(" ") for name in header.data[1:]))
    return _named(_split(decoding.lines(text), delimiter, spaced), known)


def spreadsheet(path: Path, known: Known) -> Iterator[Row]:
    """Every sheet in turn."""
    with suppress(*decoding.ZIP_ERRORS), zipfile.ZipFile(path) as archive:  # its reader says what else is wrong
        if sum(member.file_size for member in archive.infolist()) > MAX_SHEET_BYTES:
            raise Refused(f"The workbook unpacks to more than {MAX_SHEET_BYTES // 2**30} GiB; save it as CSV.")
    for sheet, items in groupby(binary.read("spreadsheet", path), lambda item: item.sheet):
        for row in _named((Row(item.line, item.data) for item in items), known):
            row.sheet = sheet
            yield row


def parquet(path: Path, advance: Callable[[float], object]) -> Iterator[Row]:
    for item in binary.read("Parquet file", path):
        yield Row(item.line, item.data)
        advance(item.share)
