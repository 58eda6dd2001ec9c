from argparse import ArgumentParser
from typing import Any

from labeling import projects
from rankloop import commands
from rankloop.jobs import foreground
from training import selection


class Command(commands.Command):
    help = "Have a reward model order the queue or check rankings, or any model rank tasks as a judge."

    def add_arguments(self, parser: ArgumentParser) -> None:
        tables = {kind: each.options for kind, each in selection.KINDS.items()}
        parser.add_argument("kind", choices=tables)
        parser.add_argument("project")
        parser.add_argument("--model", required=True)
        commands.add_settings(parser, {f"Settings for {kind}": options for kind, options in tables.items()})
        foreground.add_detach(parser)

    def run(self, **given: Any) -> Any:
        settings = commands.key_values(given["set"], "--set")
        job = selection.start(projects.find(given["project"]), given["kind"], given["model"], settings, None)
        return commands.Queued(job=job.pk) if given["detach"] else foreground.run(job)

    def describe(self, result: Any) -> str:
        return "\n".join(f"{name.replace('_', ' '):<22}{value:,}" for name, value in result.items())
