"""Whether a request or a command has changed anything, told by what it commits, so that none can forget to say."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from django.db import connection, transaction
from django.db.models import Model
from django.db.models.signals import post_save
from django.dispatch import receiver

WRITE = re.compile(r'\s*(INSERT(?: OR IGNORE)? INTO|UPDATE|DELETE FROM) "?(\w+)')
MOST_KEPT = 100
INCIDENTAL = {"django_session", "rankloop_cache", "labeling_figures", "audit_event"}


class Changes:
    def __init__(self) -> None:
        self.tables: set[str] = set()
        self.created: list[Model] = []
        self.settings: dict[str, object] = {}  # a project's new ones

    def __call__(self, execute: Callable[..., Any], sql: str, params: Any, many: bool, context: Any) -> Any:
        result = execute(sql, params, many, context)
        write = WRITE.match(sql)
        # SQLite counts an INSERT's rows only once what it returns has been read.
        if write and write[2] not in INCIDENTAL and (write[1].startswith("INSERT") or context["cursor"].rowcount):
            transaction.on_commit(lambda: self.tables.add(write[2]))
        return result


_current: ContextVar[Changes | None] = ContextVar("changes", default=None)


@contextmanager
def watching(changes: Changes) -> Iterator[None]:
    before = _current.set(changes)
    try:
        with connection.execute_wrapper(changes):
            yield
    finally:
        _current.reset(before)


@receiver(post_save)
def _saved(instance: Model, created: bool, update_fields: frozenset[str] | None, **_: object) -> None:
    if not (changes := _current.get()):
        return
    if created and len(changes.created) < MOST_KEPT:
        transaction.on_commit(lambda: changes.created.append(instance))
    if update_fields and instance._meta.label == "labeling.Project":
        transaction.on_commit(lambda: changes.settings.update({x: getattr(instance, x) for x in update_fields}))
