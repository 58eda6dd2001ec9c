"""What the training benchmarks share: running the peer, running our commands, and keeping their results."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from common import Rankloop

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GPT2 = "distilbert/distilgpt2"
BEGAN = time.perf_counter()


def say(line: str) -> None:
    print(f"[{(time.perf_counter() - BEGAN) / 60:4.1f} min] {line}", file=sys.stderr, flush=True)


def script(name: str, spec: dict[str, Any], python: str = sys.executable, environment: Any = None) -> dict[str, Any]:
    """What a script beside this one prints for a spec, and its peak memory."""
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(spec, file)
        file.flush()
        command = ["time", "-f", "%M", python, Path(__file__).with_name(name), file.name]
        done = subprocess.run(command, env=os.environ | (environment or {}), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr[-3000:])
    return json.loads(done.stdout) | {"megabytes": int(done.stderr.split()[-1]) / 1024}


def train(ours: Rankloop, method: str, project: str, model: str, name: str, *more: Any, **settings: Any) -> Any:
    """What `rankloop train --json` prints, and the command's peak memory."""
    given = [f"--set={key}={value}" for key, value in settings.items()]
    result, seconds, megabytes = ours.run("train", method, project, "--model", model, "--name", name, *more, *given)
    say(f"{name}: {result['steps']} steps in {result['train_seconds']:.0f} s, the whole command in {seconds:.0f} s")
    return result | {"megabytes": megabytes}


def plot(curves: dict[str, list[tuple[float, float]]], figure_name: str, path: Path, marks: dict[str, float]) -> None:
    """Some figure by KL."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, points in curves.items():
        axes.plot(*zip(*points, strict=True), marker="o", label=name)
    for name, kl in marks.items():
        axes.axvline(kl, color="grey", linestyle="--", label=name)
    axes.set(xlabel="KL from the starting model, nats per response", ylabel=figure_name)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=110)


class Stages:
    """Keeps each stage's result and time in a folder, so that a benchmark can go on, or build on another's stages."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.seconds = folder, 0.0
        folder.mkdir(parents=True, exist_ok=True)

    def __call__(self, name: str, work: Callable[[], Any]) -> Any:
        if not (path := self.folder / f"{name}.json").exists():
            began = time.perf_counter()
            path.write_text(json.dumps([work(), time.perf_counter() - began]))
        result, seconds = json.loads(path.read_text())
        self.seconds += seconds
        return result
