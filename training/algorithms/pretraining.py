"""The pretraining text that PPO-ptx mixes in, cut into blocks that are read in a shuffled cycle."""

from array import array
from pathlib import Path

from rankloop.errors import Refused
from rankloop.ml.encoding import Encoder
from rankloop.ml.packing import Group
from training.algorithms.data import cycled

HELD_OUT_BLOCKS = 16
READ_CHARACTERS = 2**16


class Pretraining:
    def __init__(self, path: Path, encoder: Encoder, length: int, blocks: int, seed: int) -> None:
        """Reads at most ten times the `blocks` that the run will use. The last few are held out for validation."""
        self.ids, self.length, self.seed = array("l"), length, seed
        with path.open(encoding="utf-8") as file:
            while len(self.ids) < 10 * (blocks + HELD_OUT_BLOCKS) * length and (text := file.read(READ_CHARACTERS)):
                self.ids.extend(encoder.text(text + file.readline(READ_CHARACTERS)))
        if len(self.ids) < 2:
            raise Refused("The pretraining text is empty.")
        count = max(1, len(self.ids) // length)
        self.size = count - min(HELD_OUT_BLOCKS, count // 10)
        self.held_out = [self._block(i) for i in range(self.size, count)]

    def _block(self, index: int) -> Group:
        first, *rest = self.ids[index * self.length : (index + 1) * self.length]
        return Group([first], [rest])

    def batch(self, step: int, size: int) -> list[Group]:
        return [self._block(i) for i in cycled(self.size, step * size, size, self.seed)]
