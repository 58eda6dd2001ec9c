"""One run from its inputs to its checkpoint folder. This is what the training subprocess calls."""

import pkgutil
import shutil
from collections.abc import Callable
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from rankloop.errors import Refused
from rankloop.ml.device import Compute, memory, micro_batch_tokens
from rankloop.ml.learning.saves import needing_room
from rankloop.ml.options import LoopOptions
from rankloop.ml.parallel.launcher import launch
from rankloop.ml.passes import Passes
from rankloop.ml.process import Channel
from training.algorithms.config import METHODS
from training.algorithms.cost import Cost
from training.algorithms.machine import describe

# These bring in transformers, whose seconds and memory a process that only launches others is spared.
if TYPE_CHECKING:
    from rankloop.ml.learning.loop import Objective
    from training.algorithms.data import Inputs

HEADROOM = 0.85


def _within_memory(build: Callable[..., "Objective"], inputs: "Inputs", options: LoopOptions) -> "Objective":
    """Plan ahead: a process that outgrows the machine's memory is killed, with no error to react to."""
    if not inputs.model.shape:
        return build(inputs, options)
    judge, passes = inputs.reward_model.shape if inputs.reward_model else None, inputs.passes
    cost = Cost(options, inputs.model.shape, judge, bool(inputs.pretrain_text), bool(inputs.guard))
    precision, available = inputs.compute.precision, memory(inputs.compute.device)
    available //= options.processes if inputs.compute.device.type == "cpu" else 1
    cost.check(precision, available)
    objective = build(inputs, options)
    tokens = cost.pass_tokens(objective.largest, passes.tokens)
    passes.recompute |= cost.memory(precision, tokens, recompute=False) > HEADROOM * available
    return objective


def prepare(spec: dict[str, Any], channel: Channel | None = None) -> tuple["Objective", "Inputs", LoopOptions]:
    from rankloop.ml.loading import Source
    from training.algorithms.data import Inputs

    method = METHODS[spec["method"]]
    options = method.options.parse(spec["options"])
    torch.manual_seed(options.seed)
    compute = Compute.choose(options.precision, options.device).among(options)
    tokens = options.micro_batch_tokens or micro_batch_tokens(compute.device)
    inputs = Inputs(
        Path(spec["snapshot"]),
        Source(spec["model"]),
        compute,
        Passes(tokens, options.gradient_checkpointing, compute.peers),
        channel or Channel(lambda _: None),
        options.seed,
        Source(spec["reward_model"]) if spec.get("reward_model") else None,
        Path(spec["pretrain_text"]) if spec.get("pretrain_text") else None,
        spec.get("guard") or "",
        spec.get("index"),
    )
    if inputs.reward_model and not inputs.reward_model.is_reward:
        raise Refused(f"{inputs.reward_model.location} is not a reward model; train one with `train rm`.")
    objective = _within_memory(pkgutil.resolve_name(method.objective), inputs, options)
    if any(counts != objective.counts for counts in compute.peers.gather(objective.counts)):
        raise Refused("The hosts do not read the data alike; give them the same models and version of Rankloop.")
    inputs.passes.agree()
    return objective, inputs, options


def train(spec: dict[str, Any], channel: Channel) -> dict[str, Any]:
    options = METHODS[spec["method"]].options.parse(spec["options"])
    if options.all_processes == 1:
        return work(spec, channel)
    return launch(f"{__name__}:work", spec, channel, options.processes, options.hosts)


def work(spec: dict[str, Any], channel: Channel) -> dict[str, Any]:
    """What each of the run's processes does."""
    from rankloop.ml.learning.loop import Loop

    channel.progress("Loading models and data")
    objective, inputs, options = prepare(spec, channel)
    folder = Path(spec["folder"])
    end = Loop(objective, options, channel, folder, [Path(earlier) for earlier in spec.get("earlier", [])]).run()
    channel.progress("Saving", end.step, end.step)
    try:
        with needing_room("the trained model"):
            objective.export(folder / "model")
    except Refused:
        shutil.rmtree(folder / "model", ignore_errors=True)
        raise
    if not inputs.compute.peers.leads:
        return {}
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
