"""Rows to records. Each row is recognised by its fields, so no format has to be named."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping

from labeling.formats import native, oasst
from labeling.formats.fields import Fields
from labeling.formats.records import Record
from rankloop.errors import Refused
from rankloop.text.rows import Row

# The first whose test a row passes reads it.
READERS: list[tuple[Callable[[Fields], bool], Callable[[Fields], Record]]] = [
    (lambda row: row.has("prompt"), native.read),
]


def _mapped(row: Row, mapping: Mapping[str, str]) -> Fields:
    fields = Fields({"prompt": row.data} if isinstance(row.data, str) else row.data)
    moved = {name: value for name, column in mapping.items() if (value := fields.take(column)) is not None}
    if not moved:
        return fields
    # A field that gives way to a mapped column is kept under another name.
    displaced = {f"original_{name}": value for name in moved if (value := fields.take(name)) is not None}
    return Fields(moved | displaced | fields.rest())


def _read(fields: Fields) -> Record:
    for test, read in READERS:
        if test(fields):
            return read(fields)
    found = ", ".join(name[:40] for name, value in list(fields.data.items())[:12] if value is not None) or "no values"
    raise Refused(f"The row has no `prompt`; it has {found}. Map the column that holds it to `prompt`.")


def records(
    rows: Iterable[Row], mapping: Mapping[str, str], left_out: Counter[str]
) -> Iterator[tuple[Row, Record | None]]:
    """Each row with its record, or with None and its `problem` set."""
    forest = oasst.Forest()
    for row in rows:
        record = None
        try:
            if not row.problem:
                if oasst.matches(fields := _mapped(row, mapping)):
                    forest.add(row.line, fields)
                    continue
                record = _read(fields)
        except Refused as error:
            row.problem = str(error)
        yield row, record
    yield from forest.read(left_out)
