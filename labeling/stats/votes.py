"""Rankings as arrays of single votes: one labeler's verdict on one pair of candidates."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from rankloop.chunks import chunks
from rankloop.resampling import Array


class Ballot(NamedTuple):
    """One ranking. The sequences have an entry per candidate."""

    prompt: int
    labeler: int
    candidates: Sequence[int]
    ranks: Sequence[int]
    positions: Sequence[int]  # on the screen
    lengths: Sequence[int]


@dataclass(frozen=True)
class Votes:
    prompt: Array
    labeler: Array
    pair: Array  # the same number for the same two candidates
    # Each is 1, -1, or 0 for a tie: whether the candidate with the lower id won, the one shown first, the longer one.
    verdict: Array
    first: Array
    longer: Array

    @classmethod
    def of(cls, ballots: Iterable[Ballot]) -> "Votes":
        """Where a labeler judged a pair twice, their later vote stands."""
        parts = [np.zeros((8, 0), dtype=np.int64)]
        for some in chunks(enumerate(ballots), 20_000):
            by_k = defaultdict(list)
            for number, ballot in some:
                by_k[len(ballot.ranks)].append((number, *ballot))
            parts += [_expand(k, rows) for k, rows in by_k.items()]
        number, prompt, labeler, low, high, *signs = np.concatenate(parts, axis=1)
        order = np.lexsort((number, labeler, high, low))
        new_pair = np.diff(low[order], prepend=-1).astype(bool) | np.diff(high[order], prepend=-1).astype(bool)
        latest = np.append(new_pair[1:], True)[: len(order)] | np.diff(labeler[order], append=-1).astype(bool)
        kept = order[latest]
        return cls(prompt[kept], labeler[kept], np.cumsum(new_pair)[latest] - 1, *(sign[kept] for sign in signs))

    def where(self, mask: Array) -> "Votes":
        return Votes(*(getattr(self, field.name)[mask] for field in fields(self)))


def _expand(k: int, rows: list[tuple[Any, ...]]) -> Array:
    number, prompt, labeler, ids, ranks, positions, lengths = (np.array(column) for column in zip(*rows, strict=True))
    i, j = np.triu_indices(k, 1)
    won = np.sign(ranks[:, j] - ranks[:, i])
    columns = [
        *(np.repeat(column, len(i)) for column in (number, prompt, labeler)),
        np.minimum(ids[:, i], ids[:, j]),
        np.maximum(ids[:, i], ids[:, j]),
        won * np.sign(ids[:, j] - ids[:, i]),
        won * np.sign(positions[:, j] - positions[:, i]),
        won * np.sign(lengths[:, i] - lengths[:, j]),
    ]
    return np.stack([column.ravel() for column in columns])
