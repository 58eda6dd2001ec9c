"""One run from its inputs to its checkpoint folder. This is what the training subprocess calls."""

import pkgutil
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from rankloop.ml.device import Compute
from rankloop.ml.loading import Source
from rankloop.ml.loop import Loop
from rankloop.ml.process import Channel
from training.algorithms.config import METHODS
from training.algorithms.data import Inputs


def train(spec: dict[str, Any], channel: Channel) -> dict[str, Any]:
    method, folder = METHODS[spec["method"]], Path(spec["folder"])
    options = method.options.parse(spec["options"])
    torch.manual_seed(options.seed)
    channel.progress("Loading models and data")
    inputs = Inputs(
        Path(spec["snapshot"]),
        Source(spec["model"]),
        Compute.choose(options.precision),
        Source(spec["reward_model"]) if spec.get("reward_model") else None,
        Path(spec["pretrain_text"]) if spec.get("pretrain_text") else None,
    )
    objective = pkgutil.resolve_name(method.objective)(inputs, options)
    end = Loop(objective, options, channel).run(folder, [Path(earlier) for earlier in spec.get("earlier", [])])
    channel.progress("Saving", end.step, end.step)
    objective.export(folder / "model")
    return {
        "metrics": end.last | {f"initial_{name}": value for name, value in end.start.items()} | end.kept,
        "steps": end.step,
        "prompts_seen": end.prompts_seen,
        "train_seconds": end.train_seconds,
        "device": str(inputs.compute),
        "versions": {name: version(name) for name in ("torch", "transformers")},
    }
