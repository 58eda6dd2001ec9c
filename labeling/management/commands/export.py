import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from tqdm import tqdm

from labeling import projects
from labeling.exporting.export import Export
from labeling.formats.writing import FORMATS
from rankloop import commands
from rankloop.errors import Refused
from rankloop.files import writing


class Command(commands.Command):
    help = "Write a project's data as JSON Lines."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("project")
        parser.add_argument("--format", default="native", help=f"{', '.join(FORMATS)} (default: native)")
        parser.add_argument("--split", default="", help="train, validation or test (default: all)")
        parser.add_argument("--all", action="store_true", help="also the labels that are not fit to train on")
        parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="default: standard output")

    def run(self, **options: Any) -> Any:
        export = Export(projects.find(options["project"]), options["format"], options["split"], options["all"])
        target: Path | None = options["output"]
        blocks = tqdm(export, bar_format="Exporting, {elapsed}", disable=None, leave=False, delay=1)
        if target and not target.parent.is_dir():
            raise Refused(f"There is no folder {target.parent}.")
        if target and target.exists() and not target.is_file():  # a pipe or a device must not be replaced
            with target.open("wb") as file:
                file.writelines(blocks)
        elif target:
            with writing(target.resolve()) as path, path.open("wb") as file:
                file.writelines(blocks)
        elif self.json:
            sys.stdout.buffer.write(b"[")
            for number, block in enumerate(blocks):
                sys.stdout.buffer.write(b"," * bool(number) + block.rstrip().replace(b"\n", b","))
            sys.stdout.buffer.write(b"]\n")
        else:
            sys.stdout.buffer.writelines(blocks)
        sys.stdout.flush()
        result = {"path": str(target), "rows": export.rows, "left_out": dict(export.left_out)}
        if target and self.json:
            return result
        left_out = ", ".join(f"{count:,} {status}" for status, count in export.left_out.items())
        self.say(f"Wrote {export.rows:,} rows." + (f" Labels left out: {left_out}." if left_out else ""))
        return None
