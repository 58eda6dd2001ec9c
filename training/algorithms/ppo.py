"""PPO-ptx: one response a prompt, with advantages from a value model."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from rankloop.ml.learning.one_base import share
from rankloop.ml.learning.weights import Trainable
from rankloop.ml.scoring import token_values
from training.algorithms import ppo_math
from training.algorithms.config import PPOOptions
from training.algorithms.data import Inputs
from training.algorithms.online import Online, Play, column, groups_of


class PPO(Online[PPOOptions]):
    def __init__(self, inputs: Inputs, options: PPOOptions) -> None:
        super().__init__(inputs, options)
        assert self.policy.judge
        self.judge = self.policy.judge
        self.value = self.trainables["value"] = Trainable(self._value_model, inputs.compute, options.lora_rank)
        self.judge.share_base(self.value.model)
        share(self.value.model, self.judge.model)

    def _value_model(self) -> Any:
        """The reward model, if it reads the policy's tokens; else the policy with a head that starts at 0."""
        if self.inputs.same_tokens:
            return self.judge.source.scorer()
        model = self.inputs.model.scorer()
        torch.nn.init.zeros_(model.score.weight)
        return model

    def _estimate(self, plays: Sequence[Play], values: Tensor) -> None:
        for play, own in zip(plays, values.detach().cpu().split([len(p["rewards"]) for p in plays]), strict=True):
            if "values" not in play:
                advantages = ppo_math.advantages(torch.tensor(play["rewards"]), own, self.options.gae_lambda)
                play |= {"values": own.tolist(), "advantages": advantages.tolist()}

    def first_terms(self, plays: Sequence[Play]) -> dict[str, Iterable[Tensor]]:
        return {"value": self._value_losses(plays)}

    def _value_losses(self, plays: Sequence[Play]) -> Iterator[Tensor]:
        """A rollout's first step still has the rollout's weights, so its passes give its own plays their values."""
        groups = groups_of(plays)
        total = sum(group.response_tokens for group in groups)
        estimates: list[Play] = []
        for run, counts in self.passes.own(groups):
            values = token_values(self.value.model, groups[run])
            self._estimate(plays[run], values)
            estimates += [{name: play[name] for name in ("values", "advantages")} for play in plays[run] if counts]
            old, advantages = (column(plays[run], name).to(values) for name in ("values", "advantages"))
            yield ppo_math.value_losses(values, old, old + advantages, self.options.value_clip).sum() * counts / total
        for play, estimate in zip(plays, self.passes.peers.joined(estimates), strict=True):
            play |= estimate
        if others := [play for play in self.state["plays"] if "values" not in play]:
            self._estimate(others, self.passes.measure(token_values, self.value.model, groups_of(others)))

    def advantages(self, plays: Sequence[Play]) -> Tensor:
        return ppo_math.whiten(column(plays, "advantages"), among=column(self.state["plays"], "advantages"))
