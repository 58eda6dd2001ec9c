"""Many rows in one INSERT, without making a model instance of each: that is most of bulk_create's time."""

from collections.abc import Sequence
from typing import Any

import orjson
from django.db import connections, models

from rankloop.chunks import chunks

MAX_PARAMETERS = 32_000  # SQLite takes 32,766 since version 3.32


def insert(model: type[models.Model], rows: Sequence[dict[str, Any]]) -> list[int]:
    """Rows all have the same keys, which are column attributes (`prompt_id`). Returns the new ids in order."""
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
    names = ", ".join(connection.ops.quote_name(str(field.column)) for field in fields)
    marks = f"({', '.join(['%s'] * len(fields))})"
    ids: list[int] = []
    with connection.cursor() as cursor:
        for chunk in chunks(zip(*columns, strict=True), MAX_PARAMETERS // len(fields)):
            cursor.execute(
                f"INSERT INTO {model._meta.db_table} ({names}) VALUES {', '.join([marks] * len(chunk))} RETURNING id",
                [value for row in chunk for value in row],
            )
            ids += sorted(row[0] for row in cursor.fetchall())  # ids rise in the order of VALUES; RETURNING need not
    return ids
