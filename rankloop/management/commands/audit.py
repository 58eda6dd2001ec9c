from argparse import ArgumentParser
from typing import Any

from rankloop import commands
from rankloop.audit.events import Filter
from rankloop.audit.models import FIELDS
from rankloop.errors import Refused
from rankloop.sql import MAX_ID


class Command(commands.Command):
    help = "Show who changed, launched or exported what, newest first."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--project", help="its slug")
        parser.add_argument("--user")
        parser.add_argument("--action", help="a part of its name, such as exported")
        parser.add_argument("--limit", type=int, default=50, help="default: 50")

    def run(self, **options: Any) -> Any:
        if not 0 < options["limit"] <= MAX_ID:
            raise Refused("--limit takes a number from 1 up.")
        return list(Filter(options).events().values(*FIELDS)[: options["limit"]])

    def describe(self, result: Any) -> str:
        return "\n".join(map(_line, result)) or "There are no such events."


def _line(event: dict[str, Any]) -> str:
    details = [f"{name}={value}" for name, value in event["details"].items()]
    what = "  ".join(filter(None, [event["action"], event["target"], *details]))
    line = f"{event['at']:%Y-%m-%d %H:%M:%S}  {event['user']:<14} {event['via']:<8}{event['project']:<14} {what}"
    return "".join(each if each.isprintable() else " " for each in line)  # a name must not pass for another line
