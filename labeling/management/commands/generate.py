from argparse import ArgumentParser
from typing import Any

from labeling import generation, projects
from rankloop import commands
from rankloop.jobs import foreground
from retrieval import corpora
from retrieval.generators.options import MODES, GenerationOptions

NOTES = {
    "fewer_than_k": "tasks have fewer than K candidates, since the rest came out identical",
    "no_choice": "prompts got no task: their candidates were all identical or empty",
    "too_long": "prompts got no task: they do not fit in max_length",
}


class Command(commands.Command):
    help = "Sample K candidates for each prompt, and queue them for ranking."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("project")
        modes = f"a catalog name, Hub id or folder; MODE:MODEL uses it as one of {', '.join(MODES)}"
        parser.add_argument("--model", action="extend", nargs="+", required=True, help=modes)
        parser.add_argument("--corpus", help="find passages in it for every model that is not marked plain")
        parser.add_argument("-k", type=int, help="candidates per prompt, 2 to 9 (default: the project's)")
        commands.add_settings(parser, {"Settings": GenerationOptions})
        foreground.add_detach(parser)

    def run(self, **options: Any) -> Any:
        settings = commands.key_values(options["set"], "--set")
        project, corpus = projects.find(options["project"]), options["corpus"] and corpora.find(options["corpus"], None)
        job = generation.start(project, options["model"], options["k"], settings, None, corpus)
        return commands.Queued(job=job.pk) if options["detach"] else foreground.run(job)

    def describe(self, result: Any) -> str:
        if not result["tasks"]:
            return "No prompt was waiting for these models; for another round, use --set seed=N."
        notes = [f"{result[name]:,} {note}." for name, note in NOTES.items() if result[name]]
        return "\n".join([f"Added {result['tasks']:,} tasks with {result['candidates']:,} candidates.", *notes])
