from argparse import ArgumentParser
from typing import Any

from labeling import projects
from labeling.summary import summary
from rankloop import commands


class Command(commands.Command):
    help = "Count a project's prompts, tasks and labels."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("project")

    def run(self, **options: Any) -> Any:
        return summary(projects.find(options["project"]))

    def describe(self, result: Any) -> str:
        names = ("prompts", "rankings", "demonstrations")
        lines = [" " * 12 + "".join(f"{name:>16}" for name in names)]
        for split, counts in (result["splits"] | {"all": result}).items():
            lines.append(f"{split:<12}" + "".join(f"{counts[name]:>16,}" for name in names))
        lines.append(
            f"\n{result['comparisons']:,} comparisons. {result['open_tasks']:,} of {result['tasks']:,} tasks are open. "
            f"{result['held_back']:,} prompts are held back."
        )
        return "\n".join(lines)
