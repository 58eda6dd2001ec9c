"""Rows to the bytes of a file, a block at a time."""

import csv
import io
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

import orjson

from rankloop.chunks import chunks
from rankloop.errors import Refused
from rankloop.text.tables import escape

Rows = Iterable[dict[str, Any]]
# By name, a type: str, int, float, bool, `dict` for any JSON, [T] for a list, {name: T} for an object.
Columns = Mapping[str, Any]
MAX_CELL = 32_767
MAX_SHEET_ROWS = 1_048_576


def blocks(file: IO[bytes]) -> Iterator[bytes]:
    file.seek(0)
    return iter(partial(file.read, 2**20), b"")


def json_lines(rows: Rows, _columns: Columns | None = None) -> Iterator[bytes]:
    for some in chunks(rows, 100):
        yield b"".join([orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE) for row in some])


def _cell(value: Any) -> Any:
    return orjson.dumps(value).decode() if isinstance(value, list | dict) else value


def comma_separated(rows: Rows, columns: Columns) -> Iterator[bytes]:
    yield ("\ufeff" + ",".join(columns) + "\r\n").encode()  # without the mark, Excel does not take it for UTF-8
    for some in chunks(rows, 100):
        text = io.StringIO()
        csv.writer(text).writerows(
            [escape(value) if isinstance(value := row[name], str) else _cell(value) for name in columns] for row in some
        )
        yield text.getvalue().encode()


def spreadsheet(rows: Rows, columns: Columns) -> Iterator[bytes]:
    from xlsxwriter import Workbook

    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as file:
        with Workbook(file, {"constant_memory": True, "tmpdir": folder, "use_zip64": True}) as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, list(columns))
            sheet.freeze_panes(1, 0)
            for number, row in enumerate(rows, 1):
                if number == MAX_SHEET_ROWS:
                    raise Refused(f"A sheet holds {MAX_SHEET_ROWS - 1:,} rows; export by split, or as CSV or Parquet.")
                for place, name in enumerate(columns):
                    if not isinstance(value := _cell(row[name]), str):
                        sheet.write(number, place, value)
                    elif len(value) > MAX_CELL:
                        raise Refused(
                            f"A cell holds {MAX_CELL:,} characters, and a {name} has more; use CSV or Parquet."
                        )
                    else:
                        sheet.write_string(number, place, value)  # never a formula, a number or a link
        yield from blocks(file)


def parquet(rows: Rows, columns: Columns) -> Iterator[bytes]:
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    def arrow(kind: Any) -> Any:
        if isinstance(kind, list):
            return pa.list_(arrow(kind[0]))
        if isinstance(kind, Mapping):
            return pa.struct({name: arrow(inner) for name, inner in kind.items()})
        return {int: pa.int64(), float: pa.float64(), bool: pa.bool_()}.get(kind, pa.string())

    schema = pa.schema(arrow(columns))
    as_text = [name for name, kind in columns.items() if kind is dict]
    with tempfile.TemporaryFile() as file:
        with ParquetWriter(file, schema, compression="zstd") as writer:
            for some in chunks(rows, 2000):
                for row in some:
                    row.update({name: _cell(row[name]) for name in as_text})
                writer.write_table(pa.Table.from_pylist(some, schema))
        yield from blocks(file)


@dataclass(frozen=True)
class FileType:
    write: Callable[[Rows, Columns], Iterator[bytes]]
    media_type: str


FILE_TYPES = {
    "jsonl": FileType(json_lines, "application/jsonl"),
    "parquet": FileType(parquet, "application/vnd.apache.parquet"),
    "csv": FileType(comma_separated, "text/csv; charset=utf-8"),
    "xlsx": FileType(spreadsheet, "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
}
