"""Learning from one's own responses, as PPO and RLOO do. They differ in where the advantages come from.

objective = E[ r(x, y) - kl_coef * log(policy(y|x) / sft(y|x)) ] + ptx_coef * E_pretrain[ log policy(x) ]
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

from rankloop.ml.learning.loop import Metrics, Objective, Validation
from rankloop.ml.packing import Group
from rankloop.ml.scoring import token_log_probabilities
from training.algorithms import ppo_math
from training.algorithms.config import OnlineOptions
from training.algorithms.data import Inputs, cycled, epoch_batch, left_out, needed, require, steps_per_epoch
from training.algorithms.guarding import LEAST_PROMPTS, parted
from training.algorithms.policy import Policy
from training.algorithms.pretraining import Pretraining
from training.algorithms.prompts import queued_prompts

Options = TypeVar("Options", bound=OnlineOptions)
# A prompt's ids and its responses'; and for their tokens, log_probs, rewards and what the method adds. Saved as JSON.
Play = dict[str, list[Any]]


def groups_of(plays: Sequence[Play]) -> list[Group]:
    return [Group(play["prompt"], play["responses"]) for play in plays]


def column(plays: Sequence[Play], name: str) -> Tensor:
    """[response tokens]"""
    return torch.tensor([x for play in plays for x in play[name]])


class Online(Objective, Generic[Options]):
    def __init__(self, inputs: Inputs, options: Options) -> None:
        self.inputs, self.options, self.passes = inputs, options, inputs.passes
        self.plays = steps_per_epoch(options.episodes, options.responses)
        self.prompts = queued_prompts(inputs, "train", options, min(self.plays, needed(options, 0) or self.plays))
        require(len(self.prompts), self.prompts.too_long, "prompts")
        self.steps = options.ppo_epochs * steps_per_epoch(self.plays, options.batch_size)
        self.largest = max(len(prompt.ids) for prompt in self.prompts) + options.responses * options.max_new_tokens
        self.policy = Policy(inputs, options)
        self.trainables = {"policy": self.policy}
        self.counts = {
            "train": len(self.prompts),
            "validation": len(self.policy.held_out),
            **left_out(self.prompts, self.policy.validation),
        }
        self.pretraining = Pretraining(inputs, options, self.policy.model, self.steps)
        self.state = {"number": -1, "kl_coef": options.kl_coef}
        self.keep_best = "guard_reward" if self.policy.guard and options.validations else None

    @abstractmethod
    def advantages(self, plays: Sequence[Play]) -> Tensor:
        """[response tokens], for some plays of the current rollout."""

    def first_terms(self, plays: Sequence[Play]) -> dict[str, Iterable[Tensor]]:
        """Losses to be worked out before the advantages are asked for."""
        return {}

    def _rollout(self, number: int) -> dict[str, Any]:
        options, kl_coef = self.options, self.state["kl_coef"]
        size = options.batch_size * options.minibatches
        indices = cycled(len(self.prompts), number * size, min(size, self.plays - number * size), options.seed)
        answers = self.policy.answer([self.prompts[i] for i in indices], number, options.responses)
        samples = [each for own in answers.samples for each in own]
        scores = answers.rewards - options.unfinished_penalty * torch.tensor([not each.stopped for each in samples])
        rewards = ppo_math.token_rewards(answers.kl, [len(each.ids) for each in samples], scores, kl_coef)
        by_prompt = rewards.split([sum(len(each.ids) for each in own) for own in answers.samples])
        plays = [
            {
                "prompt": own[0].prompt,
                "responses": [each.ids for each in own],
                "log_probs": [x for each in own for x in each.log_probs],
                "rewards": own_rewards.tolist(),
            }
            for own, own_rewards in zip(answers.samples, by_prompt, strict=True)
        ]
        metrics = answers.metrics | {"kl_coef": kl_coef}
        if options.kl_target:
            kl_coef = ppo_math.adapted(kl_coef, metrics["kl"], options.kl_target, len(samples) / options.kl_horizon)
        return {"number": number, "plays": plays, "metrics": metrics, "kl_coef": kl_coef}

    def enough(self, validations: list[Metrics]) -> str:
        if len(self.policy.held_out) >= LEAST_PROMPTS and parted(validations, self.options.guard_patience):
            return "The training reward went on rising while the guard's did not, so the run was ended early."
        return ""

    def proves_weights(self, step: int) -> bool:
        return step % (self.options.ppo_epochs * self.options.minibatches) == 0

    def losses(self, step: int, log: Metrics) -> dict[str, Iterable[Tensor]]:
        options = self.options
        number, inner = divmod(step, options.ppo_epochs * options.minibatches)
        if self.state["number"] != number:
            self.state = self._rollout(number)
        log.update(self.state["metrics"])
        log["prompts"] = 0 if inner else len(self.state["plays"])
        plays = epoch_batch(self.state["plays"], inner, options.batch_size, options.seed + number)
        return self.first_terms(plays) | {"policy": self._policy_losses(plays, log)} | self.pretraining.terms(step, log)

    def _policy_losses(self, plays: list[Play], log: Metrics) -> Iterator[Tensor]:
        groups, clip = groups_of(plays), self.options.clip
        total = sum(group.response_tokens for group in groups)
        for run, counts in self.passes.own(groups):
            log_probs = token_log_probabilities(self.policy.model, groups[run], self.options.temperature)
            ratio = (log_probs - column(plays[run], "log_probs").to(log_probs)).exp()
            log["ratio"] += ratio.sum().item() * counts / total
            log["clipped"] += ((ratio - 1).abs() > clip).sum().item() * counts / total
            yield ppo_math.policy_losses(ratio, self.advantages(plays[run]).to(ratio), clip).sum() * counts / total
        self.passes.peers.add_up(log, "ratio", "clipped")

    def validate(self) -> Validation:
        answers = self.policy.validate()
        return Validation(answers.metrics | self.pretraining.validate(), answers.samples)

    def export(self, folder: Path) -> None:
        self.policy.save(folder)
