from argparse import ArgumentParser
from typing import Any

from labeling import erasure, projects
from rankloop import commands
from rankloop.jobs import foreground


class Command(commands.Command):
    help = "Erase one user ID's prompts and their labels, for good."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("project")
        parser.add_argument("user_id")

    def run(self, **options: Any) -> Any:
        return foreground.run(erasure.start(projects.find(options["project"]), options["user_id"]))

    def describe(self, result: Any) -> str:
        return (
            f"Erased {result['prompts']:,} prompts.\n"
            f"Snapshots that hold them until `rankloop snapshot discard`: {', '.join(result['snapshots']) or 'none'}.\n"
            f"Checkpoints that come from those: {', '.join(result['checkpoints']) or 'none'}."
        )
