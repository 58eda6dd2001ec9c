"""How much goes into one forward pass, and which process makes it. That decides memory and speed, never the result."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from rankloop.ml.packing import Group, runs
from rankloop.ml.parallel.peers import ALONE, Peers


@dataclass
class Passes:
    tokens: int
    recompute: bool = False
    peers: Peers = field(default=ALONE, repr=False, compare=False)
    _last: Sequence[Group] = field(default=(), repr=False, compare=False)

    def cut(self, groups: Sequence[Group]) -> Iterator[slice]:
        for run in runs(groups, self.tokens):
            self._last = groups[run]
            yield run
        self._last = ()

    def own(self, groups: Sequence[Group]) -> Iterator[tuple[slice, bool]]:
        """This process's passes over groups that all processes have, and whether each one counts.

        With sharded weights, a process that has fewer passes than another makes up the number with some that do not.
        """
        peers, sizes = self.peers, [group.size for group in groups]
        own = peers.share(sizes)
        shares = [peers.share(sizes, rank) for rank in range(peers.size)] if peers.sharded else []
        missing = max((len([*runs(groups[share], self.tokens)]) for share in shares), default=0)
        for run in self.cut(groups[own]):
            if peers.sharded:
                peers.meet()  # to stop here, if any has to
            missing -= 1
            yield slice(own.start + run.start, own.start + run.stop), True
        for _ in range(missing):
            peers.meet()
            shortest = sizes.index(min(sizes))
            yield slice(shortest, shortest + 1), False

    @torch.no_grad()
    def measure(self, function: Callable[..., Tensor], model: Any, groups: Sequence[Group], **more: float) -> Tensor:
        """A function of rankloop.ml.scoring over any number of groups, with the result on every process's CPU."""
        found = [(function(model, groups[run], **more), counts) for run, counts in self.own(groups)]
        own = [values for values, counts in found if counts]
        return torch.cat(self.peers.rows(torch.cat(own).float().cpu() if own else torch.empty(0)))

    def shrink(self, here: bool = True) -> bool:
        """After running out of memory: halve the pass, or recompute if it was one group. False if nothing is left."""
        failed, self._last, could = self._last, (), True
        if not here:
            pass
        elif len(failed) == 1 and not self.recompute:
            self.recompute = True
        elif len(failed) != 1 and self.tokens > 1:
            self.tokens = max(1, min(self.tokens, sum(group.size for group in failed) or self.tokens) // 2)
        else:
            could = False
        self.agree()
        return all(self.peers.gather(could))

    def agree(self) -> None:
        """On what suits the process with the least memory."""
        self.tokens, self.recompute = min(self.peers.gather(self.tokens)), any(self.peers.gather(self.recompute))
