"""One run from its inputs to its checkpoint folder. This is what the training subprocess calls."""

import pkgutil
from collections.abc import Callable
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from rankloop.errors import Refused
from rankloop.ml.device import Compute, memory, micro_batch_tokens
from rankloop.ml.loading import Source
from rankloop.ml.loop import Loop, Objective
from rankloop.ml.options import LoopOptions
from rankloop.ml.passes import Passes
from rankloop.ml.process import Channel
from training.algorithms.config import METHODS
from training.algorithms.cost import Cost
from training.algorithms.data import Inputs
from training.algorithms.machine import describe

HEADROOM = 0.85


def _within_memory(build: Callable[..., Objective], inputs: Inputs, options: LoopOptions) -> Objective:
    """Plan ahead: a process that outgrows the machine's memory is killed, with no error to react to."""
    if not inputs.model.shape:
        return build(inputs, options)
    judge, passes = inputs.reward_model.shape if inputs.reward_model else None, inputs.passes
    cost = Cost(options, inputs.model.shape, judge, bool(inputs.pretrain_text), bool(inputs.guard))
    precision, available = inputs.compute.precision, memory(inputs.compute.device)
    cost.check(precision, available)
    objective = build(inputs, options)
    tokens = max(objective.largest, min(passes.tokens, objective.largest * options.batch_size))
    passes.recompute |= cost.memory(precision, tokens, recompute=False) > HEADROOM * available
    return objective


def prepare(spec: dict[str, Any]) -> tuple[Objective, Inputs, LoopOptions]:
    method = METHODS[spec["method"]]
    options = method.options.parse(spec["options"])
    torch.manual_seed(options.seed)
    compute = Compute.choose(options.precision, options.device)
    inputs = Inputs(
        Path(spec["snapshot"]),
        Source(spec["model"]),
        compute,
        Passes(options.micro_batch_tokens or micro_batch_tokens(compute.device), options.gradient_checkpointing),
        Source(spec["reward_model"]) if spec.get("reward_model") else None,
        Path(spec["pretrain_text"]) if spec.get("pretrain_text") else None,
        spec.get("guard") or "",
        spec.get("index"),
    )
    if inputs.reward_model and not inputs.reward_model.is_reward:
        raise Refused(f"{inputs.reward_model.location} is not a reward model; train one with `train rm`.")
    return _within_memory(pkgutil.resolve_name(method.objective), inputs, options), inputs, options


def train(spec: dict[str, Any], channel: Channel) -> dict[str, Any]:
    channel.progress("Loading models and data")
    objective, inputs, options = prepare(spec)
    folder = Path(spec["folder"])
    end = Loop(objective, options, channel, folder, [Path(earlier) for earlier in spec.get("earlier", [])]).run()
    channel.progress("Saving", end.step, end.step)
    objective.export(folder / "model")
    return {
        "metrics": end.last | {f"initial_{name}": value for name, value in end.start.items()} | end.kept,
        "steps": end.step,
        "stopped": end.stopped,
        "ended": end.ended,
        "prompts_seen": end.prompts_seen,
        "train_seconds": end.train_seconds,
        "device": str(inputs.compute),
        "machine": asdict(describe(inputs.compute)),
        "versions": {name: version(name) for name in ("torch", "transformers")},
    }
