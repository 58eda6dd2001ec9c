"""The one optimisation loop: accumulation, clipping, schedule, validation, checkpoints and resuming."""

import math
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils import get_total_norm

from rankloop.errors import Interrupted, Refused
from rankloop.ml import resume
from rankloop.ml.options import LoopOptions
from rankloop.ml.process import Channel
from rankloop.ml.weights import Trainable

Metrics = dict[str, float]


@dataclass
class Validation:
    metrics: Metrics
    samples: list[dict[str, Any]]


class Objective(ABC):
    """Supplies batches and a loss. What it does at a step may depend on the step, the weights and `state` only."""

    trainables: dict[str, Trainable]
    steps: int
    counts: dict[str, int]  # the data it uses and leaves out, for the run's report
    state: Any = None  # JSON, saved with each checkpoint
    keep_best: str | None = None  # end with the weights that had the highest value of this validation metric

    @abstractmethod
    def losses(self, step: int, log: Metrics) -> dict[str, Iterable[Tensor]]:
        """The step's loss as named terms, each in micro-batches that add up to it. Adds `prompts` to the log."""

    @abstractmethod
    def validate(self) -> Validation: ...

    @abstractmethod
    def export(self, folder: Path) -> None: ...


@dataclass
class Position:
    step: int = 0
    validated: int = -1
    prompts_seen: int = 0
    train_seconds: float = 0.0
    start: Metrics = field(default_factory=dict)  # validation before training
    last: Metrics = field(default_factory=dict)  # the last training step
    kept: Metrics = field(default_factory=dict)  # validation of the weights that the run ends with


def learning_rate(step: int, steps: int, options: LoopOptions) -> float:
    warmup = int(options.warmup * steps)
    if step < warmup:
        return options.learning_rate * (step + 1) / (warmup + 1)
    cosine = (1 + math.cos(math.pi * (step - warmup) / max(1, steps - warmup - 1))) / 2
    return options.learning_rate * (options.final_rate + (1 - options.final_rate) * cosine)


class Loop:
    def __init__(self, objective: Objective, options: LoopOptions, channel: Channel) -> None:
        self.objective, self.options, self.channel = objective, options, channel
        self.steps = min(objective.steps, options.max_steps or objective.steps)
        self.masters = {
            f"{model}.{name}": master
            for model, trainable in objective.trainables.items()
            for name, master in trainable.masters.items()
        }
        self.optimizer = torch.optim.AdamW(
            self.masters.values(), betas=(0.9, 0.95), weight_decay=options.weight_decay, fused=True
        )
        self.at = Position()
        self.best: dict[str, Tensor] = {}
        for trainable in objective.trainables.values():
            # Weights change only between forward passes, so any pass is a safe place to stop.
            trainable.model.base_model.register_forward_pre_hook(channel.check)

    def run(self, folder: Path, earlier: list[Path]) -> Position:
        """Train to the end, going on from the newest state in `earlier` and saving state in `folder`."""
        if saved := resume.load(earlier):
            self._restore(*saved)
        self.channel.send(
            "started", step=self.at.step, validated=self.at.validated, steps=self.steps, counts=self.objective.counts
        )
        count = self.options.validations
        due = {math.ceil(self.steps * i / count) for i in range(count + 1)} if count else set()
        saved_at = time.monotonic()
        try:
            while True:
                if self.at.step in due and self.at.validated < self.at.step:
                    self._validate()
                if self.at.step == self.steps:
                    break
                self.channel.progress("Training", self.at.step, self.steps)
                self._step()
                if time.monotonic() - saved_at >= self.options.checkpoint_seconds:
                    self._save(folder)
                    saved_at = time.monotonic()
        except Interrupted:
            if self.at.step:
                self._save(folder)
            raise
        self.optimizer.state.clear()
        self._load(self.best)
        return self.at

    def gradients(self, log: Metrics) -> None:
        """Leave the step's gradient on the masters. Each term's is taken apart first, to log its norm."""
        totals: dict[Tensor, Tensor] = {}
        for term, losses in self.objective.losses(self.at.step, log).items():
            for loss in losses:
                loss.backward()
                log[f"{term}_loss"] += loss.item()
            own = {master: master.grad for master in self.masters.values() if master.grad is not None}
            log[f"{term}_grad_norm"] = get_total_norm(own.values()).item()
            for master, gradient in own.items():
                totals[master] = totals[master].add_(gradient) if master in totals else gradient
                master.grad = None
        for master, gradient in totals.items():
            master.grad = gradient

    def _step(self) -> None:
        began = time.perf_counter()
        log: Metrics = defaultdict(float)
        self.gradients(log)
        self._check_finite(log)
        for trainable in self.objective.trainables.values():
            torch.nn.utils.clip_grad_norm_(trainable.masters.values(), self.options.max_grad_norm)
        rate = log["learning_rate"] = learning_rate(self.at.step, self.steps, self.options)
        self.optimizer.param_groups[0]["lr"] = rate
        self.optimizer.step()
        self.optimizer.zero_grad()
        self._load({})
        self.at.step += 1
        self.at.prompts_seen += int(log.pop("prompts"))
        self.at.train_seconds += time.perf_counter() - began
        self.at.last = dict(log)
        self.channel.send("metrics", step=self.at.step, values=log)

    def _check_finite(self, metrics: Metrics) -> None:
        for name, value in metrics.items():
            if not math.isfinite(value):
                raise Refused(f"{name} became {value} after step {self.at.step}; try a lower learning rate.")

    def _validate(self) -> None:
        self.channel.progress("Validating", self.at.step, self.steps)
        validation = self.objective.validate()
        metrics = {f"validation_{name}": value for name, value in validation.metrics.items()}
        self._check_finite(metrics)
        key = f"validation_{self.objective.keep_best}"
        if self.at.step == 0:
            self.at.start = metrics
        elif key not in metrics:
            self.at.kept = metrics
        elif metrics[key] > self.at.kept.get(key, -math.inf):
            self.at.kept = metrics | {"kept_step": self.at.step}
            self.best = {name: master.to("cpu", copy=True) for name, master in self.masters.items()}
        self.at.validated = self.at.step
        self.channel.send("metrics", step=self.at.step, values=metrics, samples=validation.samples)

    def _load(self, weights: dict[str, Tensor]) -> None:
        for name, weight in weights.items():
            self.masters[name].copy_(weight)
        for trainable in self.objective.trainables.values():
            trainable.refresh()

    def _tensors(self) -> Iterator[tuple[str, Tensor]]:
        for name, master in self.masters.items():
            parts = {"weight": master, **self.optimizer.state.get(master, {})}
            if self.best:
                parts["best"] = self.best[name]
            yield from ((f"{part}/{name}", tensor) for part, tensor in parts.items())

    def _save(self, folder: Path) -> None:
        resume.save(folder, dict(self._tensors()), {"at": asdict(self.at), "objective": self.objective.state})

    def _restore(self, tensors: dict[str, Tensor], state: dict[str, Any]) -> None:
        parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in tensors.items():
            part, _, name = key.partition("/")
            parts[part][name] = tensor
        self._load(parts.pop("weight"))
        self.best = parts.pop("best", {})
        for part, moments in parts.items():
            for name, tensor in moments.items():
                self.optimizer.state[self.masters[name]][part] = tensor.to(self.masters[name].device, copy=True)
        self.at, self.objective.state = Position(**state["at"]), state["objective"]
