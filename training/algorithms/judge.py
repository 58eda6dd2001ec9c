"""A frozen reward model that scores a policy's samples."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from rankloop.ml.learning.one_base import load_changes, share
from rankloop.ml.packing import Group
from rankloop.ml.sampling import Sample
from rankloop.ml.scoring import rewards
from training.algorithms.data import Inputs
from training.algorithms.prompts import Prompt


class Judge:
    """It reads the ids that were sampled or, if it has another tokenizer, their text."""

    def __init__(self, inputs: Inputs, reference: Any) -> None:
        assert inputs.reward_model
        self.inputs, self.source, self.reference = inputs, inputs.reward_model, reference
        self.model = inputs.frozen(self.source.scorer())
        self.share_base(self.model)

    def share_base(self, scorer: Any) -> None:
        """Have a copy of the reward model use the reference's weights, where the two have one base."""
        if self.reference is not None:
            share(scorer, self.reference, load_changes(self.source.location), load_changes(self.inputs.model.location))

    def _group(self, prompt: Prompt, samples: list[Sample]) -> Group:
        said = [each.ids[:-1] if each.stopped else each.ids for each in samples]
        if not self.inputs.same_tokens:
            said = [self.source.encoder.text(self.inputs.model.encoder.decode(ids)) for ids in said]
        # In other tokens a response may run past the model's last position; its end is then cut off.
        room = self.source.max_length(2**31) - len(prompt.judged_ids) - 1
        return Group(prompt.judged_ids, [[*ids[:room], self.source.encoder.stop] for ids in said])

    def __call__(self, prompts: Sequence[Prompt], samples: Sequence[list[Sample]]) -> Tensor:
        """[responses]"""
        return self.inputs.passes.measure(rewards, self.model, list(map(self._group, prompts, samples)))
