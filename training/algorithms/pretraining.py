"""The pretraining text that a run mixes in, cut into blocks that are read in a shuffled cycle."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from torch import Tensor

from rankloop.errors import Refused
from rankloop.ml.learning.loop import Metrics
from rankloop.ml.packing import Group
from rankloop.ml.passes import Passes
from rankloop.ml.scoring import token_log_probabilities
from training.algorithms.config import MixOptions
from training.algorithms.data import Inputs, cycled

HELD_OUT_BLOCKS = 16
READ_CHARACTERS = 2**16


def held_out_blocks(count: int) -> int:
    """How many of a text's last blocks no run trains on."""
    return min(HELD_OUT_BLOCKS, count // 10)


def likelihood_losses(model: Any, groups: Sequence[Group], passes: Passes) -> Iterator[Tensor]:
    """Micro-batch losses that add up to the mean over all response tokens, however the groups are cut."""
    total = sum(group.response_tokens for group in groups)
    for run, counts in passes.own(groups):
        yield -token_log_probabilities(model, groups[run]).sum() * counts / total


class Pretraining:
    """Without a text, it adds nothing to a step or a validation."""

    def __init__(self, inputs: Inputs, options: MixOptions, model: Any, steps: int) -> None:
        """Reads at most ten times what the run will use. The last few blocks are held out for validation."""
        self.options, self.model, self.passes = options, model, inputs.passes
        self.ids, self.length = array("l"), inputs.model.max_length(options.ptx_length)
        self.size = count = 0
        if inputs.pretrain_text:
            most = 10 * (steps * options.batch_size + HELD_OUT_BLOCKS) * self.length
            with inputs.pretrain_text.open(encoding="utf-8") as file:
                while len(self.ids) < most and (text := file.read(READ_CHARACTERS)):
                    self.ids.extend(inputs.model.encoder.text(text + file.readline(READ_CHARACTERS)))
            if len(self.ids) < 2:
                raise Refused("The pretraining text is empty.")
            count = max(1, len(self.ids) // self.length)
            self.size = count - held_out_blocks(count)
        self.held_out = [self._block(i) for i in range(self.size, count)]

    def _block(self, index: int) -> Group:
        first, *rest = self.ids[index * self.length : (index + 1) * self.length]
        return Group([first], [rest])

    def _losses(self, step: int, log: Metrics) -> Iterator[Tensor]:
        size = self.options.batch_size
        blocks = [self._block(i) for i in cycled(self.size, step * size, size, self.options.seed)]
        for loss in likelihood_losses(self.model, blocks, self.passes):
            log["pretraining_loss"] += loss.item()
            yield self.options.ptx_coef * loss
        self.passes.peers.add_up(log, "pretraining_loss")

    def terms(self, step: int, log: Metrics) -> dict[str, Iterable[Tensor]]:
        return {"ptx": self._losses(step, log)} if self.size and self.options.ptx_coef else {}

    def validate(self) -> Metrics:
        if not self.held_out:
            return {}
        return {
            "pretraining_loss": -self.passes.measure(token_log_probabilities, self.model, self.held_out).mean().item()
        }
