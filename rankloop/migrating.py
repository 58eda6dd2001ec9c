"""Bringing the database up to date, however many processes and hosts start at once."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from rankloop import sql
from rankloop.errors import Refused
from rankloop.home import setting_up

LOCK = int.from_bytes(b"rankloop")


@contextmanager
def alone() -> Iterator[None]:
    """Hosts that share a database need not share a home, so a file cannot be the only lock."""
    if connection.vendor != "postgresql":
        yield
        return
    sql.execute("SELECT pg_advisory_lock(%s)", LOCK)
    try:
        yield
    finally:
        sql.execute("SELECT pg_advisory_unlock(%s)", LOCK)


def is_behind() -> bool:
    """Refuses a database that is ahead: this version's writes could leave out what the newer one relies on."""
    executor = MigrationExecutor(connection)
    if unknown := executor.loader.applied_migrations.keys() - executor.loader.graph.nodes.keys():
        name = ".".join(min(unknown))
        raise Refused(f"A newer version of Rankloop has migrated this database ({name}); upgrade this one too.")
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))


def migrate() -> None:
    with setting_up(settings.HOME):
        if is_behind():
            call_command("migrate", verbosity=0, skip_checks=True)
