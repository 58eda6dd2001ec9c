"""The K-wise reward model: r(x, y) is a scalar head, read at the response's stop token."""

from collections.abc import Sequence
from operator import itemgetter
from pathlib import Path

from torch import Tensor

from rankloop.ml.learning.loop import Validation
from rankloop.ml.learning.one_base import save_changes
from rankloop.ml.learning.weights import Trainable
from rankloop.ml.packing import Group
from rankloop.ml.prompts import group_of
from rankloop.ml.scoring import rewards
from training.algorithms.config import RewardOptions
from training.algorithms.data import LEAST_MEASURED, SHOWN, Inputs, Record, needed, shuffled
from training.algorithms.preference import Preference, by_prompt

SHIFT_PROMPTS = 512  # a sample this large gives the mean reward to about 4% of its spread


class Reward(Preference):
    def __init__(self, inputs: Inputs, options: RewardOptions) -> None:
        super().__init__(inputs, options)
        self.scorer = Trainable(inputs.model.scorer, inputs.compute, options.lora_rank)
        self.trainables = {"reward": self.scorer}
        self.centre = self._centre(min(SHIFT_PROMPTS, needed(options, LEAST_MEASURED) or SHIFT_PROMPTS))

    def _centre(self, most: int) -> list[Group]:
        """What is to average 0: the demonstrations, else the training responses."""
        source, options, train = self.inputs.model, self.options, self.data.train

        def written(record: Record) -> Group | None:
            return group_of(source, record, [each["text"] for each in record["demonstrations"]], options.max_length)

        groups = list(self.inputs.examples("train", itemgetter("demonstrations"), written, most))
        return groups or [train[i].group for i in shuffled(len(train), options.seed, "shift")[:most]]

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
        """The loss fixes only differences, so the scores are shifted."""
        self.inputs.channel.stage("centring the scores")
        source, mean = self.inputs.model, self.passes.measure(rewards, self.scorer.model, self.centre).mean().item()
        if self.scorer.collect():
            source.save_scorer(self.scorer.export(), folder, shift=getattr(source.config, "reward_shift", 0.0) - mean)
            save_changes(self.scorer.changes(), folder)
