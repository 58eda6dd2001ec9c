from argparse import ArgumentParser
from typing import Any

from labeling import figures, projects
from labeling.summary import summary
from rankloop import commands


class Command(commands.Command):
    help = "Count a project's prompts, tasks and labels."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("project")
        parser.add_argument("--quality", action="store_true", help="also agreement, bias and flagged labelers")

    def run(self, **options: Any) -> Any:
        project = projects.find(options["project"])
        return summary(project) | ({"quality": figures.compute(project, "quality")} if options["quality"] else {})

    def describe(self, result: Any) -> str:
        names = ("prompts", "rankings", "demonstrations")
        lines = [" " * 12 + "".join(f"{name:>16}" for name in names)]
        for split, counts in (result["splits"] | {"all": result}).items():
            lines.append(f"{split:<12}" + "".join(f"{counts[name]:>16,}" for name in names))
        lines.append(
            f"\n{result['comparisons']:,} comparisons. {result['open_tasks']:,} of {result['tasks']:,} tasks are open. "
            f"{result['held_back']:,} prompts are held back."
        )
        if quality := result.get("quality"):
            lines += [
                f"{n:<12}{e['value']:.3f}  ({e['low']:.3f} to {e['high']:.3f})" for n, e in quality["overall"].items()
            ]
            lines += [f"{row['name']}: {', '.join(row['flags'])}" for row in quality["labelers"] if row["flags"]]
        return "\n".join(lines)
