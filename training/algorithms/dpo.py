"""DPO on all of a prompt's pairs: the reward model's loss, with r(x, y) = beta * log(policy(y|x) / sft(y|x))."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from rankloop.ml.learning.loop import Validation
from rankloop.ml.packing import Group
from rankloop.ml.scoring import response_log_probabilities
from training.algorithms.config import DPOOptions
from training.algorithms.data import Inputs
from training.algorithms.policy import Policy
from training.algorithms.preference import Preference


class DPO(Preference):
    def __init__(self, inputs: Inputs, options: DPOOptions) -> None:
        super().__init__(inputs, options)
        self.beta, self.policy = options.beta, Policy(inputs, options)
        self.trainables = {"policy": self.policy}
        self.held_out = [example.group for example in self.data.validation]

    def scores(self, groups: Sequence[Group]) -> Tensor:
        with torch.no_grad():
            reference = response_log_probabilities(self.policy.reference, groups)
        return self.beta * (response_log_probabilities(self.policy.model, groups) - reference)

    @cached_property
    def _held_out_reference(self) -> Tensor:
        return self.passes.measure(response_log_probabilities, self.policy.reference, self.held_out)

    def validate(self) -> Validation:
        answers = self.policy.validate()
        if not self.held_out:
            return answers
        own = self.passes.measure(response_log_probabilities, self.policy.model, self.held_out)
        return Validation(self.report(self.beta * (own - self._held_out_reference)) | answers.metrics, answers.samples)

    def proves_weights(self, step: int) -> bool:
        """Only a validation measures the KL."""
        return not (self.options.validations and self.policy.held_out)

    def export(self, folder: Path) -> None:
        self.policy.save(folder)
