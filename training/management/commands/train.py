from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from labeling import projects
from rankloop import commands
from rankloop.jobs import foreground
from training import launching, texts
from training.algorithms.config import METHODS
from training.models import Run


class Command(commands.Command):
    help = "Train on a frozen snapshot of a project: SFT, a reward model, or PPO-ptx."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("method", choices=METHODS)
        parser.add_argument("project")
        parser.add_argument("--model", required=True, help="to start from: a catalog name, Hub id or folder")
        parser.add_argument("--name", required=True, help="of the checkpoint that the run makes")
        parser.add_argument("--reward-model", default="", help="for ppo; for sft, it picks the checkpoint to keep")
        parser.add_argument("--pretrain-text", type=Path, metavar="FILE", help="plain text, for ppo")
        parser.add_argument("--snapshot", default="", help="the name of one to train on (default: a new one)")
        parser.add_argument("--preset", choices=launching.PRESETS, default="standard")
        commands.add_settings(parser, {f"Settings for {name}": method.options for name, method in METHODS.items()})
        foreground.add_detach(parser)

    def run(self, **options: Any) -> Any:
        project, text = projects.find(options["project"]), None
        if path := options["pretrain_text"]:
            with path.open("rb") as file:
                text = texts.store(project, path.name, file)
        request = launching.Request(
            options["method"],
            options["name"],
            options["model"],
            options["reward_model"],
            text,
            options["preset"],
            commands.key_values(options["set"], "--set"),
            options["snapshot"],
        )
        run = launching.launch(project, request, scopes=None)
        if not options["detach"]:
            foreground.run(run.job)
            run = Run.objects.get(pk=run.pk)
        for warning in run.warnings():
            self.say(f"Warning: {warning}")
        return run.as_json() | {"path": str(run.checkpoint.path)}

    def describe(self, result: Any) -> str:
        if "metrics" not in result:
            return f"Queued as job {result['job']}."
        lines = [
            f"{result['name']}: {result['steps']:,} steps in {result['train_seconds']:.0f} s on {result['device']}"
        ]
        for name, value in result["metrics"].items():
            if name.startswith("validation_"):
                lines.append(f"  {name:<30}{result['metrics'].get(f'initial_{name}', value):>9.4f} -> {value:.4f}")
        return "\n".join([*lines, f"Saved in {result['path']}"])
