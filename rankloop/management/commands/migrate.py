from typing import Any

from django.core.management.commands import migrate

from rankloop import migrating, sql


class Command(migrate.Command):
    help = "Bring the database up to date, as every other command does first."

    def handle(self, *arguments: Any, **options: Any) -> None:
        with sql.alone("migrate"):  # hosts that share a database need not share a home
            migrating.is_behind()  # which refuses a newer database
            super().handle(*arguments, **options)
