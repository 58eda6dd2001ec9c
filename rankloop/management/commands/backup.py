from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from rankloop import commands
from rankloop.backup import writing
from rankloop.errors import Refused
from rankloop.jobs.foreground import stages


class Command(commands.Command):
    help = "Write the database and all files to one zip file. People can work meanwhile."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, help="replaced only once the new backup is whole")

    def run(self, **options: Any) -> Any:
        if (file := options["file"]).is_dir() or not file.parent.is_dir():
            raise Refused(f"Name a file in a folder that exists, not {file}.")
        with stages("Backing up") as say:
            return writing.write(file, say)

    def describe(self, result: Any) -> str:
        whole = f"Wrote {result['rows']:,} rows and {result['files']:,} files to {result['path']}"
        notes = (f"The added model in {folder} is not in it." for folder in result["folders_left_out"])
        return "\n".join([f"{whole} ({result['bytes'] / 1e6:,.1f} MB).", *notes])
