"""What the votes of a study say about its two models, A and B."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any

OUTCOMES = ("a_better", "b_better", "both_good", "both_poor", "no_majority")
GOOD = 3  # and above, of 5
Z = 1.96
SMALLEST_LEAD = 0.05  # a win rate closer to a half than this counts as a draw


def overall(ranks: Sequence[int], all_bad: bool) -> str:
    a, b = ranks
    return "a_better" if a < b else "b_better" if b < a else "both_poor" if all_bad else "both_good"


def by_rating(a: int, b: int) -> str:
    return overall([b, a], a < GOOD)


def shares(by_task: Sequence[Sequence[str]]) -> dict[str, float]:
    """A task's outcome is that of more than half of its votes."""
    found = Counter[str]()
    for votes in by_task:
        [(outcome, count)] = Counter(votes).most_common(1)
        found[outcome if 2 * count > len(votes) else "no_majority"] += 1
    return {outcome: found[outcome] / len(by_task) for outcome in OUTCOMES} if by_task else {}


def win_rate(by_task: Sequence[Sequence[str]]) -> dict[str, Any]:
    """A's, with a tie as half a win and each prompt counted once.

    As in Agresti and Coull's interval, two wins and two losses are added, so that a few like votes prove nothing.
    """
    if not (scores := [fmean({"a_better": 1, "b_better": 0}.get(vote, 0.5) for vote in votes) for votes in by_task]):
        return {}
    padded = [*scores, 0, 0, 1, 1]
    centre = fmean(padded)
    spread = math.sqrt(fmean((score - centre) ** 2 for score in padded))
    margin = Z * spread / math.sqrt(len(padded))
    wanted = math.ceil((Z * spread / max(abs(centre - 0.5), SMALLEST_LEAD)) ** 2)
    verdict = "draw" if margin <= SMALLEST_LEAD else "open"
    return {
        "value": fmean(scores),
        "low": max(0.0, centre - margin),
        "high": min(1.0, centre + margin),
        "verdict": verdict if abs(centre - 0.5) <= margin else "a" if centre > 0.5 else "b",
        "prompts_needed": max(0, wanted - len(padded)),
    }
