"""Bringing the database up to date, however many processes and hosts start at once."""

from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from rankloop.errors import Refused
from rankloop.home import setting_up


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
