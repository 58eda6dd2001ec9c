"""Supervised fine-tuning: cross-entropy on response tokens and their stop token."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor

from rankloop.ml.loop import Metrics, Objective, Validation
from rankloop.ml.packing import Group, runs
from rankloop.ml.sampling import Sampling
from rankloop.ml.scoring import measure, token_log_probabilities
from rankloop.ml.weights import Trainable
from training.algorithms import answers
from training.algorithms.config import SFTOptions
from training.algorithms.data import Inputs, Record, epoch_batch, require, steps_per_epoch


def likelihood_losses(model: Any, groups: Sequence[Group], tokens: int) -> Iterator[Tensor]:
    """Micro-batch losses that add up to the mean over all response tokens, however the groups are cut."""
    total = sum(group.response_tokens for group in groups)
    for run in runs(groups, tokens):
        yield -token_log_probabilities(model, groups[run]).sum() / total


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
        self.source, self.options, self.tokens = inputs.model, options, inputs.tokens(options)
        self.train, too_long = self._groups(inputs, "train")
        self.validation, validation_too_long = self._groups(inputs, "validation")
        require(len(self.train), too_long, "demonstrations")
        self.counts = {
            "train": len(self.train),
            "validation": len(self.validation),
            "too_long": too_long + validation_too_long,
        }
        self.steps = options.epochs * steps_per_epoch(len(self.train), options.batch_size)
        self.policy = Trainable(self.source.policy, inputs.compute, options.lora_rank)
        self.trainables = {"policy": self.policy}

        limits = options.max_length, options.max_new_tokens
        held_out, _ = answers.queued_prompts(inputs, "validation", *limits)
        # Validation loss worsens while preference still improves, so a reward model is the better judge.
        self.judge = answers.Judge(inputs, self.tokens) if inputs.reward_model and held_out else None
        self.keep_best = "reward"
        prompts = held_out or answers.queued_prompts(inputs, "train", *limits)[0]
        self.prompts = answers.choose(prompts, options.sample_prompts if self.judge else answers.SHOWN, options.seed)

    def _groups(self, inputs: Inputs, split: str) -> tuple[list[Group], int]:
        length = self.source.max_length(self.options.max_length)
        groups = [
            self.source.encoder.group(record["prompt"], texts, length)
            for record in inputs.records(split)
            if (texts := targets(record, self.options.top_ranked))
        ]
        return [group for group in groups if group], groups.count(None)

    def losses(self, step: int, log: Metrics) -> dict[str, Iterable[Tensor]]:
        groups = epoch_batch(self.train, step, self.options.batch_size, self.options.seed)
        log["prompts"] = len(groups)
        return {"train": likelihood_losses(self.policy.model, groups, self.tokens)}

    def validate(self) -> Validation:
        model, encoder, metrics = self.policy.model, self.source.encoder, {}
        if self.validation:
            metrics["loss"] = -measure(token_log_probabilities, model, self.validation, self.tokens).mean().item()
        sampling = Sampling(encoder.stops, self.options.max_new_tokens, temperature=0.7)
        samples = answers.answer(model, self.prompts, sampling, self.options.seed)
        scores = self.judge(samples) if self.judge else None
        if scores is not None:
            metrics["reward"] = scores.mean().item()
        return Validation(metrics, answers.shown(self.prompts, samples, encoder.decode, scores))

    def export(self, folder: Path) -> None:
        self.source.save_policy(self.policy.export(), folder)
