"""Agreement and bias, with 95% intervals from resampling prompts: one ranking's pairs are not independent.

Every figure is a function of sums over votes, so a resample is one matrix product.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from labeling.stats.votes import Votes
from rankloop.resampling import Array, interval, resampled_sums

VERDICTS = (-1, 0, 1)


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    error: float  # standard error
    count: float  # the comparisons it rests on


def terms(votes: Votes, counted: Array) -> dict[str, Array]:
    """Each vote's share of the sums. It is set against the other `counted` votes on its pair."""
    own = {c: votes.verdict == c for c in VERDICTS}
    others = {c: np.bincount(votes.pair, own[c] & counted)[votes.pair] - (own[c] & counted) for c in VERDICTS}
    met = others[-1] + others[0] + others[1]
    agreed = sum(others[c] * own[c] for c in VERDICTS)
    each = (met > 0) / np.maximum(met, 1)  # Krippendorff's weights: a vote counts once however many it meets
    columns = {
        "met": met,
        "agreed": agreed,
        "product": votes.verdict * (others[1] - others[-1]),
        "own_untied": met * ~own[0],
        "others_untied": others[1] + others[-1],
        "disagreed": (met - agreed) * each,
        **{f"own{c}": own[c] & (met > 0) for c in VERDICTS},
        **{f"others{c}": others[c] * each for c in VERDICTS},
        "first": votes.first > 0,
        "untied": votes.first != 0,
        "longer": votes.longer > 0,
        "unequal": votes.longer != 0,
    }
    return {name: column.astype(np.float32) for name, column in columns.items()}


def _figures(s: dict[str, Array], everyone: bool) -> dict[str, tuple[Array, Array]]:
    """Each figure with its count. Among everyone each meeting is summed from both sides; for one labeler, from one."""
    sides = 1 if everyone else 2
    values = [(s[f"own{c}"] + s[f"others{c}"]) * sides / 2 for c in VERDICTS]
    n, meetings = sum(values), s["met"] * sides / 2
    return {
        "agreement": (s["agreed"] / s["met"], meetings),
        "alpha": (1 - (n - 1) * sides * s["disagreed"] / (n**2 - sum(v**2 for v in values)), meetings),
        "tau": (s["product"] / np.sqrt(s["own_untied"] * s["others_untied"]), meetings),
        "first": (s["first"] / s["untied"], s["untied"]),
        "longer": (s["longer"] / s["unequal"], s["unequal"]),
    }


def estimates(columns: dict[str, Array], prompts: Array, rows: Array, everyone: bool) -> dict[str, Estimate]:
    """The figures that are defined for the votes at `rows`."""
    if not len(rows):
        return {}
    sums = resampled_sums({name: column[rows] for name, column in columns.items()}, prompts[rows])
    found = {}
    with np.errstate(divide="ignore", invalid="ignore"):
        for name, (values, counts) in _figures(sums, everyone).items():
            if np.isfinite(values[0]):
                error = float(values[np.isfinite(values)].std())
                found[name] = Estimate(float(values[0]), *interval(values), error, float(counts[0]))
    return found


def kappas(votes: Votes, labelers: list[int], least: int) -> list[tuple[int, int, int, float]]:
    """Cohen's kappa, for each two of these labelers who share enough pairs: (one, other, pairs, kappa)."""
    own = {labeler: votes.where(votes.labeler == labeler) for labeler in labelers}
    found = []
    for one, other in combinations(labelers, 2):
        _, i, j = np.intersect1d(own[one].pair, own[other].pair, assume_unique=True, return_indices=True)
        a, b = own[one].verdict[i], own[other].verdict[j]
        if len(a) >= least and (chance := sum((a == c).mean() * (b == c).mean() for c in VERDICTS)) < 1:
            found.append((one, other, len(a), float(((a == b).mean() - chance) / (1 - chance))))
    return found
