"""A run's validation figures, as its page and its model card show them."""

from dataclasses import dataclass
from typing import Any

# By metric: its title, and whether it is a share.
TITLES = {
    "loss": ("Loss", False),
    "accuracy": ("Accuracy", True),
    "longer_wins": ("Floor: the longer wins", True),
    "labeler_agreement": ("Labelers agree", True),
    "held_out_accuracy": ("Accuracy, held-out labelers", True),
    "prefers_longer": ("Model prefers the longer", True),
    "accuracy_on_shorter": ("Accuracy where the shorter won", True),
    "confidence": ("Mean confidence", True),
    "calibration_error": ("Calibration error", True),
    "exact_match": ("Exact match", True),
    **{f"top_{k}": (f"Top-{k} accuracy", True) for k in (1, 5, 20)},
    **{f"bm25_top_{k}": (f"BM25's top-{k} accuracy", True) for k in (1, 5, 20)},
    "query_shift": ("Queries moved (1 - cosine)", False),
    "reward": ("Reward", False),
    "guard_reward": ("The guard's reward", False),
    "kl": ("KL", False),
    "length": ("Response length", False),
    "unfinished": ("Unfinished", True),
    "pretraining_loss": ("Pretraining loss", False),
}


@dataclass(frozen=True)
class Figure:
    title: str
    start: str
    now: str
    interval: str


def figures(start: dict[str, float], now: dict[str, float]) -> list[Figure]:
    def text(values: dict[str, float], name: str, share: bool) -> str:
        value = values.get(f"validation_{name}")
        return "" if value is None else f"{value:.1%}" if share else f"{round(value, 4) + 0:.4g}"

    found = []
    for name, (title, share) in TITLES.items():
        low, high = (text(now, f"{name}_{end}", share) for end in ("low", "high"))
        if value := text(now, name, share):
            found.append(Figure(title, text(start, name, share), value, low and f"95%: {low} to {high}"))
    return found


def of_result(result: dict[str, Any]) -> list[Figure]:
    """For the weights that a run ended with."""
    metrics = result["metrics"]
    return figures({name.removeprefix("initial_"): x for name, x in metrics.items() if "initial_" in name}, metrics)
