"""The one optimisation loop: steps, validation, saving, resuming, and what happens when a run goes wrong."""

import math
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from torch import Tensor

from rankloop.errors import Interrupted, Refused
from rankloop.ml.forward import network
from rankloop.ml.learning.optimiser import Optimiser, learning_rate
from rankloop.ml.learning.saves import Save
from rankloop.ml.learning.weights import Trainable
from rankloop.ml.options import RESUME, LoopOptions
from rankloop.ml.parallel.fsdp import is_sharded
from rankloop.ml.parallel.peers import PeerOutOfMemory, out_of_memory
from rankloop.ml.passes import Passes
from rankloop.ml.process import Channel

T = TypeVar("T")
Metrics = dict[str, float]

KEEP_PAUSE = 25  # good weights are saved again after this many times as long as their last save took


class Diverged(Exception):
    """Training went wrong; the message says how, and what to change."""


@dataclass
class Validation:
    metrics: Metrics
    samples: list[dict[str, Any]]


class Objective(ABC):
    """Supplies batches and a loss. What it does at a step may depend on the step, the weights and `state` only.

    In a run of several processes each has one, and calls every method. They have the same data and the same `state`.
    """

    trainables: dict[str, Trainable]  # the first is the model that the run makes
    passes: Passes
    steps: int
    largest: int  # the tokens of its largest group, which no pass can be smaller than
    counts: dict[str, int]  # the data it uses and leaves out, for the run's report
    state: Any = None  # JSON, saved with each checkpoint
    keep_best: str | None = None  # end with the weights that had the highest value of this validation metric

    @abstractmethod
    def losses(self, step: int, log: Metrics) -> dict[str, Iterable[Tensor]]:
        """The step's loss as named terms, each in micro-batches that add up to it over all processes.

        Adds `prompts` to the log.
        """

    @abstractmethod
    def validate(self) -> Validation: ...

    @abstractmethod
    def export(self, folder: Path) -> None: ...

    def enough(self, validations: list[Metrics]) -> str:
        """Why the run should end here, as a success, with its best weights; empty to go on."""
        return ""

    def proves_weights(self, step: int) -> bool:
        """Whether this step would raise Diverged if the weights that it starts from were bad."""
        return True


@dataclass
class Position:
    step: int = 0
    validated: int = -1
    prompts_seen: int = 0
    train_seconds: float = 0.0
    start: Metrics = field(default_factory=dict)  # validation before training
    last: Metrics = field(default_factory=dict)  # the last training step
    kept: Metrics = field(default_factory=dict)  # validation of the weights that the run ends with
    validations: list[Metrics] = field(default_factory=list)
    stopped: str = ""  # why it failed early
    ended: str = ""  # why it had no need to go on


def _check_finite(metrics: Metrics) -> None:
    for name, value in metrics.items():
        if not math.isfinite(value):
            raise Diverged(f"{name} became {value}; try a lower learning_rate.")


def _check(channel: Channel, model: Any, *_: object) -> None:
    """Weights change only between forward passes, so any pass that no other process is part of is a place to stop."""
    if not is_sharded(model):
        channel.check()


class Loop:
    def __init__(
        self, objective: Objective, options: LoopOptions, channel: Channel, folder: Path, earlier: list[Path]
    ) -> None:
        """Saves go to `folder`, and the run goes on from the newest in `earlier`."""
        self.objective, self.options, self.channel = objective, options, channel
        self.peers = objective.passes.peers
        self.steps = min(objective.steps, options.max_steps or objective.steps)
        self.optimiser = Optimiser(objective.trainables, options)
        self.at = Position()
        self.resume, self.good = (Save(x, folder, earlier, self.peers) for x in (RESUME, "good.safetensors"))
        self.good_figures: Metrics = self.good.state()
        self.keep_again = 0.0

    def run(self) -> Position:
        """Train to the end, and leave the models with the weights that the run ends with."""
        self._restore()
        self.channel.send(
            "started", step=self.at.step, validated=self.at.validated, steps=self.steps, counts=self.objective.counts
        )
        try:
            with self._stoppable():
                self._train()
        except Interrupted:
            if self.at.step:
                self._save()
            raise
        except Diverged as error:
            self.at.stopped = f"Stopped after step {self.at.step}: {error}"
            if not self.good_figures:
                raise Refused(self.at.stopped) from None
        self.optimiser.adam.zero_grad()
        self.optimiser.adam.state.clear()
        if self.good_figures and (self.at.stopped or self.objective.keep_best):
            self.at.kept = self.good_figures
            self.optimiser.load(self.good.tensors())
        else:
            self.optimiser.load(self.optimiser.average.items())
        return self.at

    @contextmanager
    def _stoppable(self) -> Iterator[None]:
        """Only while the loop runs: a stop in the export would save nothing, and leave other processes waiting."""
        with ExitStack() as hooks:
            for model in (each.model for each in self.objective.trainables.values()):
                check = partial(_check, self.channel, model)
                hooks.enter_context(model.get_input_embeddings().register_forward_pre_hook(check))
            yield

    def _train(self) -> None:
        count = self.options.validations
        due = {math.ceil(self.steps * i / count) for i in range(count + 1)} if count else set()
        saved_at = time.monotonic()
        while True:
            if self.at.step in due and self.at.validated < self.at.step:
                self._validate()
            if self.at.step == self.steps:
                return
            if reason := self.objective.enough(self.at.validations):
                self.at.ended = reason
                return
            self.channel.progress("Training", self.at.step, self.steps)
            self._step()
            if self.peers.first(time.monotonic() - saved_at >= self.options.checkpoint_seconds):
                self._save()
                saved_at = time.monotonic()

    def _in_memory(self, work: Callable[[], T]) -> T:
        """Do work that changes no weight, again in smaller passes for as long as memory runs out."""
        passes = self.objective.passes
        while True:
            for trainable in self.objective.trainables.values() if passes.recompute else ():
                network.recompute(trainable.model)
            try:
                with self.peers.together(self.channel.stop):
                    return work()
            except RuntimeError as error:
                if not out_of_memory(error):
                    raise
                here = not isinstance(error, PeerOutOfMemory)
            self.optimiser.adam.zero_grad()
            if not passes.shrink(here):
                raise Refused("One prompt at a time does not fit in memory; lower max_length, or set lora_rank to 16.")
            print(f"Out of memory; going on with {passes}.")

    def _gradients(self) -> Metrics:
        log: Metrics = defaultdict(float)
        self.optimiser.accumulate(self.objective.losses(self.at.step, log), log)
        return log

    def _step(self) -> None:
        began, step = time.perf_counter(), self.at.step
        log = self._in_memory(self._gradients)
        _check_finite(log)
        due = step > max(0, self.at.validated) and self.peers.first(time.monotonic() >= self.keep_again)
        if due and not self.objective.keep_best and self.objective.proves_weights(step):
            began += self._keep({})
        log["learning_rate"] = learning_rate(step, self.steps, self.options)
        self.optimiser.update(step, log["learning_rate"])
        self.at.step += 1
        self.at.prompts_seen += int(log.pop("prompts"))
        self.at.train_seconds += time.perf_counter() - began
        self.at.last = dict(log)
        self.channel.send("metrics", step=self.at.step, values=log)

    def _validate(self) -> None:
        self.channel.progress("Validating", self.at.step, self.steps)
        with self.optimiser.showing_result():
            validation = self._in_memory(self.objective.validate)
        metrics = {f"validation_{name}": value for name, value in validation.metrics.items()}
        _check_finite(metrics)
        key = f"validation_{self.objective.keep_best}"
        if self.at.step == 0:
            self.at.start = metrics
        elif self.objective.keep_best:
            if metrics[key] > self.good_figures.get(key, -math.inf):
                self._keep(metrics)
        else:
            self.at.kept = metrics
            if metrics and self.at.step < self.steps:
                self._keep(metrics)
        self.at.validated = self.at.step
        self.at.validations.append(metrics)
        self.channel.send("metrics", step=self.at.step, values=metrics, samples=validation.samples)

    def _keep(self, metrics: Metrics) -> float:
        """Save the weights as those to end with if the run goes wrong. Returns the seconds that took."""
        began = time.monotonic()
        self.good_figures = metrics | {"kept_step": self.at.step}
        self._write(self.good, self.optimiser.result, self.good_figures)
        seconds = time.monotonic() - began
        self.keep_again = time.monotonic() + KEEP_PAUSE * seconds
        return seconds

    def _save(self) -> None:
        passes = self.objective.passes
        state = {"at": asdict(self.at), "objective": self.objective.state, "passes": [passes.tokens, passes.recompute]}
        self._write(self.resume, self.optimiser.tensors(), state)

    def _write(self, save: Save, tensors: dict[str, Tensor], state: dict[str, Any]) -> None:
        save.write(tensors, state)
        self.channel.send("saved", name=save.name)

    def _restore(self) -> None:
        if state := self.resume.state():
            self.optimiser.restore(self.resume.tensors())
            self.at, self.objective.state = Position(**state["at"]), state["objective"]
            self.objective.passes.tokens, self.objective.passes.recompute = state["passes"]
