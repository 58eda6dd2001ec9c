"""For the paths on which the ORM costs several times what the database does: imports, exports and labeling."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import orjson
from django.conf import settings
from django.db import connections, models

from rankloop.chunks import chunks
from rankloop.files import locked

M = TypeVar("M", bound=models.Model)
MAX_ID = 2**63 - 1
ROWS = 100  # in one INSERT: short statements of one size are parsed once and cached


class JSONField(models.JSONField):
    def from_db_value(self, value: Any, expression: Any, connection: Any) -> Any:
        return None if value is None else orjson.loads(value)


def locking(table: str, *, skip: bool = False) -> str:
    """The clause that locks a query's rows of one table. SQLite needs none: its writers take turns."""
    postgresql = connections["default"].vendor == "postgresql"
    return f" FOR NO KEY UPDATE OF {table}{' SKIP LOCKED' * skip}" if postgresql else ""


def first(model: type[M], query: str, *parameters: Any) -> M | None:
    return next(iter(model._default_manager.raw(query, parameters)), None)


def execute(query: str, *parameters: Any) -> list[tuple[Any, ...]]:
    with connections["default"].cursor() as cursor:
        cursor.execute(query, parameters)
        return cursor.fetchall() if cursor.description else []


def insert(model: type[models.Model], rows: Sequence[dict[str, Any]]) -> list[int]:
    """Like bulk_create, for rows that all have the same keys (`prompt_id`). Returns the new ids in order."""
    if not rows:
        return []
    connection = connections["default"]
    fields = [field for field in model._meta.concrete_fields if not field.primary_key]
    columns = []
    for field in fields:
        given = field.attname in rows[0]
        values = [row[field.attname] for row in rows] if given else [field.get_default()]
        if isinstance(field, models.JSONField):
            values = [None if value is None else orjson.dumps(value).decode() for value in values]
        elif isinstance(field, models.DateTimeField):
            values = list(map(connection.ops.adapt_datetimefield_value, values))
        columns.append(values if given else values * len(rows))
    return insert_values(model, [str(field.column) for field in fields], zip(*columns, strict=True))


def insert_values(model: type[models.Model], columns: list[str], rows: Iterable[Sequence[Any]]) -> list[int]:
    """The values are as the database takes them."""
    connection = connections["default"]
    names, marks = ", ".join(map(connection.ops.quote_name, columns)), f"({', '.join(['%s'] * len(columns))})"
    ids: list[int] = []
    with connection.cursor() as cursor:
        for chunk in chunks(rows, ROWS):
            cursor.execute(
                f"INSERT INTO {model._meta.db_table} ({names}) VALUES {', '.join([marks] * len(chunk))} RETURNING id",
                [value for row in chunk for value in row],
            )
            ids += sorted(row[0] for row in cursor.fetchall())  # ids rise in the order of VALUES; RETURNING need not
    return ids


def update(model: type[models.Model], column: str, values: Mapping[int, float]) -> None:
    """Like bulk_update, for one column of numbers by id."""
    for pairs in chunks(values.items(), 10 * ROWS):
        rows = f"(VALUES {', '.join(['(%s, %s)'] * len(pairs))}) AS given"
        query = f"UPDATE {model._meta.db_table} SET {column} = given.column2 FROM {rows} WHERE id = given.column1"
        execute(query, *(value for pair in pairs for value in pair))


@contextmanager
def short_statements() -> Iterator[None]:
    """SQLite then keeps their undo records in memory, not in a file. One statement over a whole table would fill it."""
    if connections["default"].vendor != "sqlite" or connections["default"].in_atomic_block:  # there it cannot change
        yield
        return
    execute("PRAGMA temp_store=MEMORY")
    try:
        yield
    finally:
        execute("PRAGMA temp_store=DEFAULT")


def analyze(*tables: type[models.Model]) -> None:
    """Until PostgreSQL has looked at tables that grew much, it reads them whole for each batch of an export."""
    if connections["default"].vendor == "postgresql":
        execute(f"ANALYZE (SKIP_LOCKED) {', '.join(each._meta.db_table for each in tables)}")


def in_batches(rows: "models.QuerySet[Any, Any]", size: int) -> Iterator[list[Any]]:
    """The rows of a `values_list` that starts with the id, in its order. No cursor stays open meanwhile."""
    last = 0
    while batch := list(rows.filter(id__gt=last).order_by("id")[:size]):
        last = batch[-1][0]
        yield batch


@contextmanager
def alone(name: str) -> Iterator[None]:
    """A lock among all the processes of an install, which a dead one gives up."""
    if connections["default"].vendor != "postgresql":
        with locked(settings.HOME / f"{name}.lock"):
            yield
        return
    execute("SELECT pg_advisory_lock(hashtext(%s))", f"rankloop {name}")
    try:
        yield
    finally:
        execute("SELECT pg_advisory_unlock(hashtext(%s))", f"rankloop {name}")
