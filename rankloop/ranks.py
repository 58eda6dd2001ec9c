"""What a ranking means. Rank 1 is best, equal ranks tie, None is unranked."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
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


def consensus(votes: Iterable[Pair]) -> list[tuple[Pair, float]]:
    """One verdict per pair, with the share of its votes that are alike. Without a single most common one, a tie."""
    tallies: dict[tuple[int, int], Counter[Pair]] = defaultdict(Counter)
    for vote in votes:
        tallies[min(vote[:2]), max(vote[:2])][vote] += 1
    found = []
    for places, tally in sorted(tallies.items()):
        (verdict, most), *others = tally.most_common(2)
        found.append((Pair(*places, True) if others and others[0][1] == most else verdict, most / tally.total()))
    return found
