from argparse import ArgumentParser
from typing import Any

from django.db import transaction

from labeling import projects
from labeling.forms import SettingsForm
from rankloop import commands
from rankloop.errors import Refused
from rankloop.ml.options import BOOLEANS

NAMES = SettingsForm.Meta.fields


class Command(commands.Command):
    help = "Show or change a project's settings. With --set, creates the project if it is new."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("project")
        parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help=", ".join(NAMES))

    @transaction.atomic
    def run(self, **options: Any) -> Any:
        given: dict[str, Any] = commands.key_values(options["set"], "--set")
        if unknown := given.keys() - NAMES:
            raise Refused(f"There is no setting {min(unknown)!r}; choose from {', '.join(NAMES)}.")
        project = projects.find_or_create(options["project"])[0] if given else projects.find(options["project"])
        for name, value in given.items():
            if isinstance(getattr(project, name), bool):
                given[name] = BOOLEANS.get(value.lower(), value)
        projects.change(project, **given)
        return {name: getattr(project, name) for name in NAMES}

    def describe(self, result: Any) -> str:
        return "\n".join(f"{name}={value}" for name, value in result.items())
