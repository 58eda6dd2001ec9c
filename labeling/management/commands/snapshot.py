import json
from argparse import ArgumentParser
from functools import partial
from typing import Any

from labeling import projects, snapshots
from labeling.models import Snapshot
from rankloop import commands
from rankloop.errors import Refused
from rankloop.jobs import foreground

NAMES = {"create": (0, 1), "list": (0,), "show": (1,), "diff": (2,), "discard": (1,)}


def _plain(snapshot: Snapshot) -> dict[str, Any]:
    return {name: getattr(snapshot, name) for name in ("name", "sha256", "discarded", "holds_erased", "card")}


class Command(commands.Command):
    help = "Freeze what is fit to train on, or list, show, compare or discard snapshots."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("action", choices=NAMES)
        parser.add_argument("project")
        parser.add_argument("names", nargs="*", metavar="NAME", help="for diff, the older and the newer")
        parser.add_argument("--judges", action="store_true", help="for create: with the rankings of model judges")

    def run(self, action: str = "", **options: Any) -> Any:
        project, names = projects.find(options["project"]), options["names"]
        if len(names) not in NAMES[action]:
            raise Refused(f"`snapshot {action}` takes {('no name', 'one name', 'two names')[NAMES[action][-1]]}.")
        if action == "list":
            return [_plain(each) for each in project.snapshots.order_by("id")]
        if action == "diff":
            return snapshots.diff(*(snapshots.find(project, name) for name in names))
        take = partial(snapshots.take, judges=options["judges"])
        snapshot = (take if action == "create" else snapshots.find)(project, *names)
        if action == "create":
            foreground.run(snapshot.job)
        elif action == "discard":
            snapshots.discard(snapshot)
        snapshot.refresh_from_db()
        return _plain(snapshot)

    def describe(self, result: Any) -> str:
        if isinstance(result, list):
            return (
                "\n".join(f"{s['name']:<24}{s['sha256']}{'  discarded' * s['discarded']}" for s in result)
                or "None yet."
            )
        if "changes" in result:
            return "\n".join(f"{kind:<16}+{c['added']:,} -{c['removed']:,}" for kind, c in result["changes"].items())
        return json.dumps(result, indent=2, ensure_ascii=False)
