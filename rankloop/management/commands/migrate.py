from typing import Any

from django.core.management.commands import migrate

from rankloop import migrating


class Command(migrate.Command):
    help = "Bring the database up to date, as every other command does first."

    def handle(self, *arguments: Any, **options: Any) -> None:
        with migrating.turn():
            super().handle(*arguments, **options)
