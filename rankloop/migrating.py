"""Bringing the database up to date, however many processes and hosts start at once."""

import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager

from django.apps import apps
from django.core.management import call_command, load_command_class
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder

from rankloop import sql
from rankloop.errors import Refused


def known() -> set[tuple[str, str]]:
    """By the files' names: every command asks, and Django's loader would import them all."""
    folders = {app.label: f"{app.path}/migrations" for app in apps.get_app_configs()}
    return {(label, each.name) for label, folder in folders.items() for each in pkgutil.iter_modules([folder])}


@contextmanager
def turn() -> Iterator[bool]:
    """Yields whether the database is behind. One that is ahead is refused: our writes could lack what it relies on."""
    with sql.alone("migrate"):
        applied, ours = MigrationRecorder(connection).applied_migrations().keys(), known()
        if unknown := applied - ours:
            name = ".".join(min(unknown))
            raise Refused(f"A newer version of Rankloop has migrated this database ({name}); upgrade this one too.")
        yield applied != ours


def migrate() -> None:
    with turn() as behind:
        if behind:
            call_command(load_command_class("django.core", "migrate"), verbosity=0, skip_checks=True)
