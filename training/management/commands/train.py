from argparse import ArgumentParser
from dataclasses import asdict
from pathlib import Path
from typing import Any

from labeling import projects
from rankloop import commands, storage
from rankloop.jobs import foreground
from rankloop.templatetags.display import duration
from retrieval import corpora
from training import launching, texts
from training.algorithms.config import METHODS
from training.algorithms.cost import GB
from training.figures import of_result
from training.models import Run


class Command(commands.Command):
    help = "Train on a frozen snapshot of a project: SFT, a reward model, PPO-ptx, DPO, RLOO, DPR or RAG."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("method", choices=METHODS)
        parser.add_argument("project")
        parser.add_argument("--model", required=True, help="to start from: a catalog name, Hub id or folder")
        parser.add_argument("--name", required=True, help="of the checkpoint that the run makes")
        parser.add_argument(
            "--reward-model", default="", help="for ppo and rloo; for sft, it picks the checkpoint to keep"
        )
        parser.add_argument(
            "--pretrain-text", type=Path, metavar="FILE", help="plain text to mix into sft, ppo or rloo"
        )
        parser.add_argument(
            "--guard", default="", metavar="MODEL", help="for ppo and rloo: a second reward model, or auto to train one"
        )
        parser.add_argument("--corpus", help="for dpr and rag")
        parser.add_argument("--snapshot", default="", help="the name of one to train on (default: a new one)")
        parser.add_argument("--preset", choices=launching.PRESETS, default="standard")
        parser.add_argument("--dry-run", action="store_true", help="show the data, memory and time, and launch nothing")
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
            options["corpus"] and corpora.find(options["corpus"], None),
            options["guard"],
        )
        if options["dry_run"]:
            return asdict(launching.preview(project, [request], scopes=None)[-1])
        run = launching.launch(project, request, scopes=None)
        if not options["detach"]:
            foreground.run(run.job)
            run = Run.objects.get(pk=run.pk)
        for warning in run.warnings():
            self.say(f"Warning: {warning}")
        return run.as_json() | {"path": str(storage.fetch(run.checkpoint.path))}

    def describe(self, result: Any) -> str:
        if "learns_from" in result:
            data = f"{result['train']:,} {result['learns_from']} to train on, {result['validation']:,} to validate."
            if not result["machine"]:
                return data
            cost = f"{result['memory'] / GB:.1f} GB and {duration(result['seconds'])} on {result['machine']['device']}"
            return f"{data} {result['steps']:,} steps take about {cost}."
        if "metrics" not in result:
            return f"Queued as job {result['job']}."
        lines = [
            f"{result['name']}: {result['steps']:,} steps in {result['train_seconds']:.0f} s on {result['device']}"
        ]
        for each in of_result(result):
            lines.append(f"  {each.title:<32}{each.start:>8} -> {each.now:<8} {each.interval}".rstrip())
        return "\n".join([*lines, f"Saved in {result['path']}"])
