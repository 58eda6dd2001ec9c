"""Groups, a prompt with its responses, and how their sequences are laid out for one forward pass."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from operator import eq

import torch
from torch import Tensor

Turn = tuple[list[int], list[int]]  # the ids of a prompt and of one response to it


@dataclass(frozen=True)
class Group:
    prompt: list[int]
    responses: list[list[int]]
    earlier: Sequence[Turn] = ()  # replies within the prompt that count as responses too

    @property
    def turns(self) -> list[Turn]:
        return [*self.earlier, *((self.prompt, response) for response in self.responses)]

    @property
    def size(self) -> int:
        return len(self.prompt) + sum(map(len, self.responses))

    @property
    def response_tokens(self) -> int:
        return sum(len(response) for _, response in self.turns)


def runs(groups: Sequence[Group], tokens: int) -> Iterator[slice]:
    """Cut into consecutive runs of at most `tokens`. A larger group is a run of its own: it is never split."""
    start = size = 0
    for end, group in enumerate(groups):
        if size and size + group.size > tokens:
            yield slice(start, end)
            start, size = end, 0
        size += group.size
    if size:
        yield slice(start, len(groups))


@dataclass(frozen=True)
class Tree:
    """Sequences as a prefix tree, written depth first: token j leads to the tokens from j up to `ends[j]`."""

    ids: Tensor
    positions: Tensor
    ends: Tensor
    paths: list[list[int]]  # for each sequence, where its tokens stand


def pack(sequences: Sequence[list[int]]) -> Tree:
    """One row without padding, in which any shared beginning stands once: a prompt, a system message, earlier turns."""
    ids: list[int] = []
    positions: list[int] = []
    ends: list[int] = []
    paths: list[list[int]] = [[] for _ in sequences]
    previous: list[int] = []
    path: list[int] = []
    for index in sorted(range(len(sequences)), key=sequences.__getitem__):
        sequence = sequences[index]
        shared = sum(takewhile(bool, map(eq, previous, sequence)))
        path = paths[index] = [*path[:shared], *range(len(ids), len(ids) + len(sequence) - shared)]
        ids += sequence[shared:]
        positions += range(shared, len(sequence))
        ends += [len(ids)] * (len(sequence) - shared)
        for place in path[:shared]:
            ends[place] = len(ids)
        previous = sequence
    return Tree(torch.tensor(ids), torch.tensor(positions), torch.tensor(ends), paths)
