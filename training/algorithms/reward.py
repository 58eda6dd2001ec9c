"""The K-wise reward model: r(x, y) is a scalar head, read at the response's stop token."""

from collections.abc import Sequence
from pathlib import Path

from torch import Tensor

from rankloop.ml.learning.loop import Validation
from rankloop.ml.learning.one_base import save_changes
from rankloop.ml.learning.weights import Trainable
from rankloop.ml.packing import Group
from rankloop.ml.prompts import group_of
from rankloop.ml.scoring import rewards
from training.algorithms.config import RewardOptions
from training.algorithms.data import SHOWN, Inputs, shuffled
from training.algorithms.preference import Preference, by_prompt

SHIFT_PROMPTS = 512  # a sample this large gives the mean reward to about 4% of its spread


class Reward(Preference):
    def __init__(self, inputs: Inputs, options: RewardOptions) -> None:
        super().__init__(inputs, options)
        self.scorer = Trainable(inputs.model.scorer, inputs.compute, options.lora_rank)
        self.trainables = {"reward": self.scorer}

    def scores(self, groups: Sequence[Group]) -> Tensor:
        return rewards(self.scorer.model, groups)

    def validate(self) -> Validation:
        examples = self.data.validation or self.data.train[:SHOWN]
        scores = self.passes.measure(rewards, self.scorer.model, [example.group for example in examples])
        samples = [
            {"prompt": example.prompt, "response": text, "score": score}
            for example, own in zip(examples[:SHOWN], by_prompt(scores, examples), strict=False)
            for text, score in zip(example.texts, own.tolist(), strict=True)
        ]
        return Validation(self.report(scores) if self.data.validation else {}, samples)

    def export(self, folder: Path) -> None:
        """The loss fixes only differences. Shift so that demonstrations, else the training responses, average 0."""
        source, length = self.inputs.model, self.options.max_length
        demonstrations = (
            group_of(source, record, [each["text"] for each in record["demonstrations"]], length)
            for record in self.inputs.records("train")
            if record["demonstrations"]
        )
        groups = list(filter(None, demonstrations)) or [example.group for example in self.data.train]
        groups = [groups[i] for i in shuffled(len(groups), self.options.seed, "shift")[:SHIFT_PROMPTS]]
        mean = self.passes.measure(rewards, self.scorer.model, groups).mean().item()
        if self.scorer.collect():
            source.save_scorer(self.scorer.export(), folder, shift=getattr(source.config, "reward_shift", 0.0) - mean)
            save_changes(self.scorer.changes(), folder)
