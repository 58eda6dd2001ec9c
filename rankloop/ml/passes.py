"""How much goes into one forward pass. It decides memory and speed, never the result."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from rankloop.ml.packing import Group, runs


def out_of_memory(error: RuntimeError) -> bool:
    """Only CUDA has a class for it; the CPU's and MPS's allocators raise a plain RuntimeError."""
    return isinstance(error, torch.OutOfMemoryError) or any(
        words in str(error) for words in ("can't allocate memory", "MPS backend out of memory")
    )


@dataclass
class Passes:
    tokens: int
    recompute: bool = False
    _last: Sequence[Group] = field(default=(), repr=False, compare=False)

    def cut(self, groups: Sequence[Group]) -> Iterator[slice]:
        for run in runs(groups, self.tokens):
            self._last = groups[run]
            yield run
        self._last = ()

    @torch.no_grad()
    def measure(self, function: Callable[..., Tensor], model: Any, groups: Sequence[Group], **more: float) -> Tensor:
        """A function of rankloop.ml.scoring over any number of groups, with the result on the CPU."""
        return torch.cat([function(model, groups[run], **more) for run in self.cut(groups)]).cpu()

    def shrink(self) -> bool:
        """After running out of memory: halve the pass, or recompute if it was one group. False if nothing is left."""
        failed, self._last = self._last, ()
        if len(failed) == 1 and not self.recompute:
            self.recompute = True
        elif len(failed) != 1 and self.tokens > 1:
            self.tokens = max(1, min(self.tokens, sum(group.size for group in failed) or self.tokens) // 2)
        else:
            return False
        return True
