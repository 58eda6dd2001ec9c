from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from labeling import projects
from rankloop import commands
from rankloop.errors import Refused
from rankloop.jobs import foreground
from rankloop.jobs.models import State
from training import launching, rounds, texts


class Command(commands.Command):
    help = "Go round the loop once: snapshot, SFT, reward model, PPO-ptx, evaluation, new tasks. Resumes if unfinished."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("project")
        parser.add_argument("--model", default="", help="that SFT starts from (default: the last round's)")
        parser.add_argument("--pretrain-text", type=Path, metavar="FILE", help="default: the last round's")
        parser.add_argument("--preset", choices=launching.PRESETS, default="standard")
        parser.add_argument("--new", action="store_true", help="start a new round though the last did not finish")
        steps = ", ".join(rounds.STEPS)
        parser.add_argument("--set", action="append", default=[], metavar="[STEP.]KEY=VALUE", help=f"steps: {steps}")
        foreground.add_detach(parser)

    def run(self, **given: Any) -> Any:
        project, text = projects.find(given["project"]), None
        if (own := rounds.latest(project)) and not given["new"] and rounds.as_json(own)["state"] != State.SUCCEEDED:
            self.say(f"Going on with round {own.number}, as it was set up; --new starts another.")
            rounds.resume(own)
        else:
            if path := given["pretrain_text"]:
                with path.open("rb") as file:
                    text = texts.store(project, path.name, file)
            settings = commands.key_values(given["set"], "--set")
            own = rounds.start(project, rounds.Request(given["model"], text, given["preset"], settings), None)
        if not given["detach"]:
            *earlier, last = rounds.steps(own)
            try:
                foreground.run(last, earlier)
            except Refused:
                step = next(job for job in rounds.steps(own) if job.state != State.SUCCEEDED)
                raise Refused(
                    f"The round stopped at “{step.title}”. {step.error} The same command goes on from there."
                ) from None
        return rounds.as_json(own)

    def describe(self, result: Any) -> str:
        lines = (f"  {step['state']:<10}{step['title']} (job {step['id']})" for step in result["steps"])
        return "\n".join([f"Round {result['round']}: {result['policy']} against {result['old']}", *lines])
