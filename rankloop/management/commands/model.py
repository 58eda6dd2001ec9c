from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from rankloop import commands
from rankloop.catalog import services
from rankloop.errors import Refused


class Command(commands.Command):
    help = "List the catalog, or add a model's folder or an OpenAI-compatible server so that the pages offer it."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("action", choices=["list", "add", "remove"])
        parser.add_argument("name", nargs="?")
        parser.add_argument("place", nargs="?", metavar="FOLDER|URL")
        server = parser.add_argument_group("for a server")
        server.add_argument("--served-as", default="", metavar="ID", help="the model's name there (default: NAME)")
        server.add_argument("--key-variable", default="", metavar="NAME", help="the environment variable with its key")
        server.add_argument("--concurrency", type=int, default=8, help="requests at once (default: 8)")
        server.add_argument("--timeout", type=float, default=300, help="seconds to wait for an answer (default: 300)")
        server.add_argument("--extra", default="{}", metavar="JSON", help="further fields for each request")

    def run(self, **options: Any) -> Any:
        name, place = options["name"], options["place"]
        if options["action"] == "remove":
            services.remove(name or "")
        if options["action"] != "add":
            checkpoints = list(services.visible(None).filter(ready=True))
        elif not place:
            raise Refused("Give a name and a folder or an address: rankloop model add NAME FOLDER|URL.")
        elif "://" in place:
            server = (options[each] for each in ("served_as", "key_variable", "concurrency", "timeout", "extra"))
            checkpoints = [services.add_server(name, place, *server)]
        else:
            checkpoints = [services.add_folder(name, Path(place))]
        return [
            {"name": c.name, "kind": c.kind, "path": c.server["url"] if c.server else str(c.path), "parents": c.parents}
            for c in checkpoints
        ]

    def describe(self, result: Any) -> str:
        return "\n".join(f"{c['name']:<30} {c['kind']:<7} {c['path']}" for c in result) or "The catalog is empty."
