from argparse import ArgumentParser
from typing import Any

from labeling import projects, studies
from rankloop import commands
from rankloop.errors import Refused
from rankloop.jobs import foreground
from retrieval import corpora


class Command(commands.Command):
    help = "Start a blind study of two models on the test split; or, with no models, show the project's studies."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("project")
        parser.add_argument("--model", action="extend", nargs="+", default=[], help="A, then B")
        parser.add_argument("--corpus")
        commands.add_settings(parser, {"Settings": studies.StudyOptions})
        foreground.add_detach(parser)

    def run(self, **given: Any) -> Any:
        project, models = projects.find(given["project"]), given["model"]
        if not models:
            return [studies.result(each) for each in project.studies.order_by("id")]
        if len(models) != 2:
            raise Refused("A study compares two models; for more, start one for each pair.")
        corpus, settings = (
            given["corpus"] and corpora.find(given["corpus"], None),
            commands.key_values(given["set"], "--set"),
        )
        study = studies.start(project, models[0], models[1], settings, None, corpus)
        if not given["detach"]:
            foreground.run(study.job)
        return studies.result(study)

    def describe(self, result: Any) -> str:
        if isinstance(result, list):
            return "\n\n".join(map(self.describe, result)) or "None yet."
        lines = [
            "Study {id}: {a} against {b}. {judgments:,} judgments; {judgments_queued:,} are queued.".format(**result)
        ]
        if rate := result["win_rate"]:
            lines.append("A wins {value:.0%} (95%: {low:.0%} to {high:.0%}).".format(**rate))
            lines += [f"About {result['judgments_needed']:,} more are needed to tell."] * (rate["verdict"] == "open")
            lines += [commands.table(result["criteria"])] * bool(result["criteria"])
        return "\n".join(lines)
