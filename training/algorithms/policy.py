"""A language model under training, and what it answers: for a rollout, or at a validation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor

from rankloop.errors import Refused
from rankloop.ml.learning.loop import Diverged, Metrics, Validation
from rankloop.ml.learning.one_base import save_changes, share
from rankloop.ml.learning.weights import Trainable
from rankloop.ml.packing import Group
from rankloop.ml.rewarding import Scorer
from rankloop.ml.sampling import Sample, Sampling, sample_among
from rankloop.ml.scoring import token_log_probabilities
from rankloop.ml.seeds import derive_seed
from training.algorithms.config import AnchoredOptions, PolicyOptions
from training.algorithms.data import SHOWN, Inputs, shuffled
from training.algorithms.judge import Judge
from training.algorithms.prompts import Prompt, queued_prompts


@dataclass
class Answers:
    samples: list[list[Sample]]  # by prompt
    metrics: Metrics
    kl: Tensor  # [response tokens], if there is a reference
    rewards: Tensor  # [responses], if there is a judge


class Policy(Trainable):
    def __init__(self, inputs: Inputs, options: PolicyOptions) -> None:
        super().__init__(inputs.model.policy, inputs.compute, options.lora_rank)
        self.inputs, self.options = inputs, options
        self.sampling = Sampling(inputs.model.encoder.stops, options.max_new_tokens, options.temperature)
        self.validation = queued_prompts(inputs, "validation", options, options.sample_prompts)
        self.held_out = self._some(self.validation, options.sample_prompts)
        self.reference = None
        if isinstance(options, AnchoredOptions):
            # The starting model, whole: a policy with its adapters off is the same, and then shares its weights.
            self.reference = inputs.frozen(inputs.model.policy())
            share(self.model, self.reference)
        self.judge = Judge(inputs, self.reference) if inputs.reward_model else None
        self.guard = Scorer(inputs.guard, inputs.compute, inputs.passes) if inputs.guard and self.held_out else None

    def answer(self, prompts: Sequence[Prompt], seed: object, k: int = 1) -> Answers:
        options, passes = self.options, self.inputs.passes
        self.inputs.channel.stage(f"sampling {k * len(prompts):,} responses")
        seeds = [[derive_seed(options.seed, seed, i, j) for j in range(k)] for i in range(len(prompts))]
        samples = sample_among(self.peers, self.model, [x.ids for x in prompts], seeds, self.sampling, passes.tokens)
        self.inputs.channel.stage("scoring the responses")
        flat = [each for own in samples for each in own]
        metrics = {
            "length": sum(len(each.ids) for each in flat) / len(flat),
            "unfinished": sum(not each.stopped for each in flat) / len(flat),
        }
        kl = rewards = torch.empty(0)
        if isinstance(options, AnchoredOptions):
            groups = [Group(own[0].prompt, [each.ids for each in own]) for own in samples]
            reference = passes.measure(token_log_probabilities, self.reference, groups, temperature=options.temperature)
            kl = torch.tensor([x for each in flat for x in each.log_probs]) - reference
            metrics = {"kl": kl.sum().item() / len(flat)} | metrics
            if metrics["kl"] > options.max_kl:
                raise Diverged(
                    f"the KL ran away to {metrics['kl']:.1f} per response, past max_kl of {options.max_kl:g};"
                    " lower learning_rate, or raise the price of KL."
                )
        if self.judge:
            rewards = self.judge(prompts, samples)
            metrics = {"reward": rewards.mean().item()} | metrics
        self.inputs.channel.stage("")
        return Answers(samples, metrics, kl, rewards)

    def _some(self, prompts: Sequence[Prompt], count: int) -> list[Prompt]:
        return [prompts[i] for i in shuffled(len(prompts), self.options.seed, "validation")[:count]]

    @cached_property
    def _shown(self) -> list[Prompt]:
        return self.held_out or self._some(queued_prompts(self.inputs, "train", self.options, SHOWN), SHOWN)

    def validate(self) -> Validation:
        """The same prompts and seeds each time, so that a change in the figures is a change in the policy."""
        if not self._shown:
            return Validation({}, [])
        found, decode = self.answer(self._shown, "validation"), self.inputs.model.encoder.decode
        scores = found.rewards.tolist() or [None] * len(self._shown)
        samples = [
            {"prompt": prompt.text, "response": decode(each.ids), "score": score}
            | {
                "prompt_id": prompt.asked.get("prompt_id", "")[3:],
                "finish_reason": "stop" if each.stopped else "length",
            }
            for prompt, (each,), score in zip(self._shown, found.samples, scores, strict=True)
        ]
        if self.guard:
            second = self.guard([(x.asked, [own["response"]]) for x, own in zip(self._shown, samples, strict=True)])
            if not any(second):
                raise Refused("No validation prompt fits in the guard; choose one that reads longer texts.")
            found.metrics["guard_reward"] = fmean(own[0] for own in second if own)
        return Validation(found.metrics if self.held_out else {}, samples)

    def save(self, folder: Path) -> None:
        if self.collect():
            self.inputs.model.save_policy(self.export(), folder)
            save_changes(self.changes(), folder)
