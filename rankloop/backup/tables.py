"""A table's rows as JSON arrays that mean the same on SQLite and PostgreSQL."""

import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import orjson
from django.apps.registry import Apps
from django.db import connection, models, transaction

from rankloop import sql
from rankloop.chunks import chunks

Table = type[models.Model]
# Django fills its own tables, and a session must not outlast its install. The rest belongs to running processes.
LEFT_OUT = {"auth", "contenttypes", "sessions", "jobs.worker", "jobs.part", "jobs.stored"}
BATCH = 1000


def kept(apps: Apps) -> list[Table]:
    found = apps.get_models(include_auto_created=True)
    return [each for each in found if LEFT_OUT.isdisjoint([each._meta.app_label, each._meta.label_lower])]


def columns(table: Table) -> list[str]:
    return [str(field.column) for field in table._meta.concrete_fields]


@contextmanager
def one_moment() -> Iterator[None]:
    """Every read in the block sees the database as the first did, and holds up no writer."""
    if connection.vendor == "postgresql":
        with transaction.atomic():
            sql.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            yield
    else:
        sql.execute("BEGIN DEFERRED")  # Django's own transactions take the write lock
        try:
            yield
        finally:
            sql.execute("ROLLBACK")


def dump(table: Table) -> Iterator[list[bytes]]:
    quoted = connection.ops.quote_name
    with connection.chunked_cursor() as cursor:
        cursor.execute(
            f"SELECT {', '.join(map(quoted, columns(table)))} FROM {quoted(table._meta.db_table)} ORDER BY id"
        )
        while rows := cursor.fetchmany(BATCH):
            yield [orjson.dumps(row, option=orjson.OPT_NAIVE_UTC | orjson.OPT_APPEND_NEWLINE) for row in rows]


def _converter(field: Any) -> Callable[[Any], Any] | None:
    if isinstance(field, models.DateTimeField):
        return lambda text: connection.ops.adapt_datetimefield_value(datetime.fromisoformat(text))
    return (lambda text: uuid.UUID(text).hex) if isinstance(field, models.UUIDField) else None


def load(table: Table, names: list[str], lines: Iterable[bytes]) -> int:
    count = 0
    fields = {field.column: field for field in table._meta.concrete_fields}
    converters = [(i, convert) for i, name in enumerate(names) if (convert := _converter(fields[name]))]
    for rows in chunks(map(orjson.loads, lines), BATCH):
        for i, convert in converters:
            for row in rows:
                row[i] = row[i] and convert(row[i])
        count += len(sql.insert_values(table, names, rows))
    return count
