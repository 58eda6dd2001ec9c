"""Supervised fine-tuning: cross-entropy on response tokens and their stop token."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from torch import Tensor

from rankloop.ml.learning.loop import Metrics, Objective, Validation
from rankloop.ml.packing import Group
from rankloop.ml.prompts import group_of
from rankloop.ml.scoring import token_log_probabilities
from training.algorithms.config import SFTOptions
from training.algorithms.data import (
    LEAST_MEASURED,
    LEAST_TRAINED,
    Examples,
    Inputs,
    Record,
    epoch_batch,
    left_out,
    needed,
    require,
    steps_per_epoch,
)
from training.algorithms.policy import Policy
from training.algorithms.pretraining import Pretraining, likelihood_losses


def targets(record: Record, top_ranked: bool) -> list[str]:
    texts = [demonstration["text"] for demonstration in record["demonstrations"]]
    for ranking in record["rankings"] if top_ranked else []:
        best = min(rank for rank in ranking["ranks"] if rank is not None)
        for response, rank in zip(record["responses"], ranking["ranks"], strict=True):
            # A response that was cut off would teach the model to stop in mid-sentence.
            if rank == best and not ranking.get("all_bad") and response.get("finish_reason") != "length":
                texts.append(response["text"])
    return list(dict.fromkeys(texts))


class SFT(Objective):
    def __init__(self, inputs: Inputs, options: SFTOptions) -> None:
        self.inputs, self.options, self.passes = inputs, options, inputs.passes
        self.train, validation = self._groups("train", LEAST_TRAINED), self._groups("validation", LEAST_MEASURED)
        require(len(self.train), self.train.too_long, "demonstrations")
        self.validation = list(validation)
        self.counts = {"train": len(self.train), "validation": len(validation), **left_out(self.train, validation)}
        self.steps = options.epochs * steps_per_epoch(len(self.train), options.batch_size)
        self.largest = max(group.size for group in self.train)
        self.policy = Policy(inputs, options)
        self.trainables = {"policy": self.policy}
        self.pretraining = Pretraining(inputs, options, self.policy.model, self.steps)
        # Validation loss worsens while preference still improves, so a reward model is the better judge.
        self.keep_best = "reward" if self.policy.judge and self.policy.held_out and options.validations else None

    def _groups(self, split: str, least: int) -> Examples[Group]:
        options, texts = self.options, partial(targets, top_ranked=self.options.top_ranked)

        def encode(record: Record) -> Group | None:
            return group_of(self.inputs.model, record, texts(record), options.max_length, all_turns=options.all_turns)

        return self.inputs.examples(split, texts, encode, needed(options, least))

    def losses(self, step: int, log: Metrics) -> dict[str, Iterable[Tensor]]:
        groups = epoch_batch(self.train, step, self.options.batch_size, self.options.seed)
        log["prompts"] = len(groups)
        return {"train": likelihood_losses(self.policy.model, groups, self.passes), **self.pretraining.terms(step, log)}

    def validate(self) -> Validation:
        metrics = {}
        if self.validation:
            log_probs = self.passes.measure(token_log_probabilities, self.policy.model, self.validation)
            metrics["loss"] = -log_probs.mean().item()
        answers = self.policy.validate()
        return Validation(metrics | answers.metrics | self.pretraining.validate(), answers.samples)

    def export(self, folder: Path) -> None:
        self.policy.save(folder)
