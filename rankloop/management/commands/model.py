from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from rankloop import commands
from rankloop.catalog import services
from rankloop.errors import Refused


class Command(commands.Command):
    help = "List the catalog, or add a model's folder to it so that the pages offer it."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("action", choices=["list", "add"])
        parser.add_argument("name", nargs="?")
        parser.add_argument("folder", nargs="?", type=Path)

    def run(self, **options: Any) -> Any:
        if options["action"] == "list":
            checkpoints = list(services.visible(None).filter(ready=True))
        elif options["folder"]:
            checkpoints = [services.add_folder(options["name"], options["folder"])]
        else:
            raise Refused("Give a name and a folder: rankloop model add NAME FOLDER.")
        return [{"name": c.name, "kind": c.kind, "path": str(c.path), "parents": c.parents} for c in checkpoints]

    def describe(self, result: Any) -> str:
        return "\n".join(f"{c['name']:<30} {c['kind']:<7} {c['path']}" for c in result) or "The catalog is empty."
