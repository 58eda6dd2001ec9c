"""What a reward model is unsure about, and where it is sure that a ranking is wrong."""

import math
import random
from collections.abc import Mapping, Sequence
from itertools import combinations
from statistics import fmean
from typing import TypeVar

from rankloop.ranks import pairs

T = TypeVar("T")
RANDOM_SHARE = 0.3  # by default, of what is chosen


def chance(margin: float) -> float:
    """That the first of two responses is preferred, if its score is higher by this much."""
    return (1 + math.tanh(margin / 2)) / 2


def doubt(scores: Sequence[float]) -> float:
    """1 if every pair is a toss-up, 0 if every pair is certain."""
    return fmean(4 * chance(a - b) * chance(b - a) for a, b in combinations(scores, 2))


def closest(scores: Sequence[float], k: int) -> list[int]:
    """The places of the k responses that are hardest to tell apart."""
    order = sorted(range(len(scores)), key=scores.__getitem__)
    windows = (order[start : start + k] for start in range(max(1, len(order) - k + 1)))
    return sorted(max(windows, key=lambda own: doubt([scores[i] for i in own])))


def choose(everything: Sequence[T], doubts: Mapping[T, float], count: int, random_share: float, seed: int) -> list[T]:
    """Some at random from everything, and the most doubtful of those with a doubt, mixed evenly."""
    generator, count = random.Random(seed), min(count, len(everything))
    chosen = generator.sample(everything, round(random_share * count))
    taken = set(chosen)
    chosen += sorted((x for x in doubts if x not in taken), key=doubts.__getitem__, reverse=True)[: count - len(chosen)]
    return generator.sample(chosen, len(chosen))


def contradiction(scores: Sequence[float], ranks: Sequence[int]) -> float:
    """How sure the model is that a ranking's best response is worse than its worst."""
    widest = [pair for pair in pairs(ranks) if (ranks[pair.better], ranks[pair.worse]) == (min(ranks), max(ranks))]
    return fmean([chance(scores[pair.worse] - scores[pair.better]) for pair in widest if not pair.tie] or [0.0])
