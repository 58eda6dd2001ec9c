"""How well scores agree with votes. Every figure is over untied votes, and equal scores count a half."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from rankloop.ml.learning.loop import Metrics
from rankloop.ranks import Pair
from rankloop.resampling import Array, interval, resampled_sums

CALIBRATION_BINS = 5


def _differences(scores: Sequence[Sequence[float] | Tensor], judged: Sequence[Sequence[Pair]]) -> tuple[Array, Array]:
    """For each untied vote, the better response's score less the worse one's, and the number of its prompt."""
    found = [
        (own[better] - own[worse], prompt)
        for prompt, (own, votes) in enumerate(zip(map(np.asarray, scores), judged, strict=True))
        for better, worse, tie in votes
        if not tie
    ]
    differences, prompts = np.array(found, dtype=float).reshape(-1, 2).T
    return differences, prompts


def _positive(differences: Array) -> Array:
    return (np.sign(differences) + 1) / 2


def accuracy(scores: Sequence[Tensor], judged: Sequence[Sequence[Pair]], name: str, bounds: bool = True) -> Metrics:
    margins, prompts = _differences(scores, judged)
    if not len(margins):
        return {}
    found = {name: float(_positive(margins).mean())}
    if bounds and len(set(prompts)) > 1:
        sums = resampled_sums({"right": _positive(margins), "all": np.ones_like(margins)}, prompts)
        found[f"{name}_low"], found[f"{name}_high"] = interval(sums["right"] / sums["all"])
    return found


def calibration(scores: Sequence[Tensor], judged: Sequence[Sequence[Pair]]) -> Metrics:
    """The probability given to the model's own favourite, and its mean distance from the share that is right."""
    margins, _ = _differences(scores, judged)
    if not len(margins):
        return {}
    confidence = 1 / (1 + np.exp(-np.abs(margins)))
    bins = np.minimum((confidence - 0.5) * 2 * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    error = np.abs(np.bincount(np.maximum(bins, 0), confidence - _positive(margins))).sum() / len(margins)
    return {"confidence": float(confidence.mean()), "calibration_error": float(error)}


def length_bias(scores: Sequence[Tensor], judged: Sequence[Sequence[Pair]], texts: Sequence[list[str]]) -> Metrics:
    """How often the labelers, and the model, prefer the longer response; and the accuracy where the shorter won."""
    (margins, _), (longer, _) = (_differences(x, judged) for x in (scores, [[*map(len, own)] for own in texts]))
    shares = {"longer_wins": longer, "prefers_longer": margins * longer, "accuracy_on_shorter": margins[longer < 0]}
    return {name: float(_positive(values).mean()) for name, values in shares.items() if len(values)}
