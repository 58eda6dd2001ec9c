import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from tqdm import tqdm

from labeling import projects
from labeling.exporting.asking import ExportForm
from rankloop import commands
from rankloop.errors import Refused
from rankloop.files import writing
from rankloop.text.writers import FILE_TYPES


class Command(commands.Command):
    help = "Write a project's data, by default as JSON Lines on standard output."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("project")
        parser.add_argument(
            "-o", "--output", default="", metavar="FILE", help="its ending sets the type; FOLDER/ gets a file per split"
        )
        for name, field in ExportForm.base_fields.items():
            flag, about = f"--{name.replace('_', '-')}", f"{field.label or ''}. {field.help_text}".strip(". ")
            if name in ("all", "judges", "names"):
                parser.add_argument(flag, action="store_true", help=about)
            elif name != "folder":
                choices = [value for value, _ in getattr(field.widget, "choices", []) if value]
                parser.add_argument(flag, default="", help=", ".join(choices) or about)

    def run(self, **options: Any) -> Any:
        target = Path(options["output"]) if options["output"] else None
        options["folder"] = options["output"].endswith("/") or bool(target and target.is_dir())
        if target and (ending := target.suffix[1:].lower()) in FILE_TYPES:
            options["type"] = options["type"] or ending
        export = ExportForm(options).export(projects.find(options["project"]), is_admin=True)
        if target and target.suffix in (".gz", ".zip", ".xls", ".tsv"):
            raise Refused(f"An export is not written as {target.suffix}; the types are {', '.join(FILE_TYPES)}.")
        if (
            not target
            and export.file_type != "jsonl"
            and (self.json or (export.file_type != "csv" and sys.stdout.isatty()))
        ):
            raise Refused(f"Name a file with -o for the {export.file_type} export.")
        blocks = tqdm(export, bar_format="Exporting, {elapsed}", disable=None, leave=False, delay=1)
        if target and not target.parent.is_dir():
            raise Refused(f"There is no folder {target.parent}.")
        if target and export.folder:
            if target.exists() and any(target.iterdir()):
                raise Refused(f"The folder {target} is not empty; an export never writes over other files.")
            target.mkdir(exist_ok=True)
            export.write_folder(target)
        elif target and target.exists() and not target.is_file():  # a pipe or a device must not be replaced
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
        self.say(f"Wrote {export.rows:,} rows." + (f" Left out: {left_out}." if left_out else ""))
        return None
