"""What a ranking means. Rank 1 is best, equal ranks tie, None is unranked."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple


class Pair(NamedTuple):
    """Two places in a list of ranks. In a tie, `better` is the earlier place."""

    better: int
    worse: int
    tie: bool


def pairs(ranks: Sequence[int | None]) -> list[Pair]:
    """The C(K,2) comparisons among the K ranked places."""
    ranked = [(place, rank) for place, rank in enumerate(ranks) if rank is not None]
    return [Pair(i, j, a == b) if a <= b else Pair(j, i, False) for (i, a), (j, b) in combinations(ranked, 2)]


def dense(ranks: Sequence[int]) -> list[int]:
    """The same order without gaps, so that equal orders are equal lists: 1, 3, 3, 7 becomes 1, 2, 2, 3."""
    levels = sorted(set(ranks))
    return [levels.index(rank) + 1 for rank in ranks]
