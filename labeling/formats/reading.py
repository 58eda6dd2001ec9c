"""Rows to records. Each row is recognised by its fields, so no format has to be named."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import groupby, islice

from labeling.formats import conversations, kwise, label_studio, native, oasst, preferences
from labeling.formats.fields import Fields
from labeling.formats.records import Record
from rankloop.errors import Refused
from rankloop.text import squad
from rankloop.text.decoding import Row
from rankloop.text.rows import fold
from rankloop.text.tables import ABOVE_HEADER

# The first whose test a row passes reads it.
READERS: list[tuple[Callable[[Fields], object], Callable[[Fields], Record]]] = [
    (lambda row: row.has("prompt", "responses"), lambda row: native.read(row, conversations.asked(row))),
    (label_studio.matches, label_studio.read),
    (preferences.matches, lambda row: preferences.read([row])),
    (kwise.is_ultrafeedback, kwise.ultrafeedback),
    (kwise.is_nectar, kwise.nectar),
    (lambda row: len(kwise.numbered(row)) > 1, kwise.wide),
    (lambda row: True, conversations.read),
]
# Rows that follow one another under one key are one record.
GROUPS: list[tuple[Callable[[Fields], str | None], Callable[[list[Fields]], Record]]] = [
    (preferences.group_key, preferences.read),
    (kwise.long_key, kwise.long),
]
MAX_GROUP = 5000  # the pairs of 100 responses
# What the import page offers to map a column to.
MAPPABLE = (
    *("prompt", "system", "user_id", "source", "split", "labeler", "chosen", "rejected", "demonstration", "evidence"),
    *(f"{name}_{number}" for name in ("response", "rank") for number in range(1, 10)),
)


def is_main_column(mapping: Mapping[str, str]) -> Callable[[str], bool]:
    names = conversations.MAIN_NAMES | set(map(fold, mapping.values()))
    return lambda name: len(name) < 200 and fold(name) in names


def _mapped(row: Row, mapping: Mapping[str, str]) -> Fields:
    fields = Fields({"prompt": row.data} if isinstance(row.data, str) else row.data, cells=row.cells)
    moved = {name: value for name, column in mapping.items() if (value := fields.peek(column)) is not None}
    if "prompt" in mapping and "prompt" not in moved and fold(mapping["prompt"]) in fields.keys:
        raise Refused("The prompt is empty.")
    for column in mapping.values():
        fields.take(column)
    if not moved:
        return fields
    # A field that gives way to a mapped column is kept under another name.
    displaced = {f"original_{name}": value for name in moved if (value := fields.take(name)) is not None}
    return Fields(moved | displaced | fields.rest(), cells=row.cells)


def _questions(rows: Iterable[Row]) -> Iterator[Row]:
    """An article of SQuAD's gives a row for each question. With its title as their user ID, they share a split."""
    for row in rows:
        if not squad.is_article(row.data):
            yield row
            continue
        try:
            for own in squad.paragraphs(row.data):
                passage = {"document_id": own.id, "title": own.title, "text": own.text}
                shared = {"user_id": row.data["title"], "evidence": [passage]}
                for asked in own.questions:
                    yield Row(row.line, {"prompt": asked.text, "demonstrations": asked.answers, **shared})
        except Refused as error:
            yield Row(row.line, row.data, str(error))


def _prepared(
    rows: Iterable[Row], mapping: Mapping[str, str], forest: oasst.Forest, left_out: Counter[str]
) -> Iterator[tuple[tuple[object, object], Row, Fields | None]]:
    """Each row with its group's reader and key."""
    for row in rows:
        if row.problem == ABOVE_HEADER:
            left_out[ABOVE_HEADER] += 1
            continue
        try:
            if not row.problem:
                if oasst.matches(fields := _mapped(row, mapping)):
                    forest.add(row.line, fields)
                    continue
                grouped = next(((read, key) for find_key, read in GROUPS if (key := find_key(fields))), None)
                yield grouped or (None, object()), row, fields
                continue
        except Refused as error:
            row.problem = str(error)
        yield (None, object()), row, None


def records(
    rows: Iterable[Row], mapping: Mapping[str, str], left_out: Counter[str]
) -> Iterator[tuple[Row, Record | None]]:
    """Each record with its first row, and each row that cannot be used with None and its `problem` set."""
    forest = oasst.Forest()
    for (read_group, _), members in groupby(
        _prepared(_questions(rows), mapping, forest, left_out), lambda each: each[0]
    ):
        while group := list(islice(members, MAX_GROUP)):
            _, first, fields = group[0]
            try:
                if not fields:
                    raise Refused(first.problem)
                if callable(read_group):
                    record = read_group([each[2] for each in group])
                else:
                    record = next(read for test, read in READERS if test(fields))(fields)
            except Refused as error:
                for _, row, _ in group:
                    row.problem = str(error)
                    yield row, None
            else:
                yield first, record
    yield from forest.read(left_out)
