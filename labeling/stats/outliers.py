"""Which labelers stand out. A flag needs a difference that is both large and beyond chance."""

import math
from collections.abc import Mapping
from statistics import NormalDist

from labeling.stats.agreement import Estimate

LEAST_RANKINGS = 10
FALSE_ALARMS = 0.05  # the chance that one of a project's sound labelers gets a given flag
GAPS = {"agreement": 0.05, "first": 0.15, "longer": 0.2}
CHARACTERS_A_SECOND = 150  # about 1,500 words a minute, faster than anyone reads
LEAST_SECONDS = 2
HURRIED_SHARE = 0.25


def hurried(seconds: float, characters: int) -> bool:
    return seconds < max(LEAST_SECONDS, characters / CHARACTERS_A_SECOND)


def _without(overall: Estimate | None, own: Estimate, counted: bool) -> float | None:
    """The same figure among everyone else."""
    if not overall:
        return None
    rest = overall.count - own.count * counted
    return (overall.value * overall.count - own.value * own.count * counted) / rest if rest >= LEAST_RANKINGS else None


def flags(
    own: Mapping[str, Estimate], overall: Mapping[str, Estimate], rankings: int, labelers: int, counted: bool
) -> list[str]:
    z = NormalDist().inv_cdf(1 - FALSE_ALARMS / 2 / labelers)

    def gap(name: str) -> float:
        if rankings < LEAST_RANKINGS or name not in own:
            return 0
        mine = own[name]
        expected = 0.5 if name == "first" else _without(overall.get(name), mine, counted)
        if expected is None:
            return 0
        # Resampling finds no spread in votes that are all alike, so the error is at least a coin's.
        error = max(mine.error, math.sqrt(expected * (1 - expected) / mine.count))
        return mine.value - expected if abs(mine.value - expected) > max(GAPS[name], z * error) else 0

    found = {
        "disagrees with others": gap("agreement") < 0,
        "favours the first shown": gap("first") > 0,
        "favours the last shown": gap("first") < 0,
        "favours long responses": gap("longer") > 0,
        "favours short responses": gap("longer") < 0,
    }
    return [flag for flag, raised in found.items() if raised]
