from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from rankloop import commands
from rankloop.backup import restoring
from rankloop.jobs.foreground import stages


class Command(commands.Command):
    help = "Fill an empty install from a backup, on either database and either storage."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path)

    def run(self, **options: Any) -> Any:
        with stages("Restoring") as say:
            return restoring.restore(options["file"], say)

    def describe(self, result: Any) -> str:
        when = result["made_at"][:19].replace("T", " ")
        return f"Restored {result['rows']:,} rows and {result['files']:,} files, as of {when} UTC."
