"""A run's measurements as the charts of its page."""

from typing import Any

from django.db.models import Max, Q
from django.db.models.functions import Mod

from training.models import Run

MAX_POINTS = 500

# Title, how to read it, and the metrics that it shows, by their names in the legend.
CHARTS = [
    (
        "Loss",
        "Training should fall. Validation rising while it falls is overfitting.",
        {"train_loss": "training", "validation_loss": "validation"},
    ),
    (
        "Accuracy",
        "Untied pairs ordered as the labeler did. It should pass the rule that the longer response wins.",
        {"train_accuracy": "training", "validation_accuracy": "validation", "validation_longer_wins": "longer wins"},
    ),
    (
        "Reward",
        "The reward model's mean score, with demonstrations at 0. It should rise.",
        {"reward": "rollouts", "validation_reward": "validation"},
    ),
    (
        "KL",
        "Nats per response from the starting policy. Reward that comes with a steep rise is suspect.",
        {"kl": "rollouts", "validation_kl": "validation"},
    ),
    (
        "Response length",
        "In tokens. A steady drift may mean that the policy exploits a length bias.",
        {"length": "rollouts", "validation_length": "validation"},
    ),
    (
        "Pretraining loss",
        "A rise means that the policy forgets; ptx_coef holds it down.",
        {"pretraining_loss": "training", "validation_pretraining_loss": "held out"},
    ),
    ("Value loss", "How badly the value model predicts the return. It should fall.", {"value_loss": "training"}),
    (
        "Gradient norm",
        "Before clipping. For PPO-ptx, neither term should dwarf the other.",
        {"train_grad_norm": "training", "policy_grad_norm": "policy", "ptx_grad_norm": "pretraining"},
    ),
]


def charts(run: Run) -> list[dict[str, Any]]:
    """A long run is thinned to every nth step; validations are always shown."""
    stride = (run.points.aggregate(last=Max("step"))["last"] or 0) // MAX_POINTS + 1
    points = run.points.alias(rest=Mod("step", stride)).filter(Q(rest=0) | Q(samples__isnull=False))
    by_step: dict[int, dict[str, float]] = {}
    for step, values in points.order_by("step").values_list("step", "values"):
        by_step.setdefault(step, {}).update(values)
    found = []
    for title, reading, metrics in CHARTS:
        series = [
            {"label": label, "values": [v.get(name) for v in by_step.values()]} for name, label in metrics.items()
        ]
        if series := [each for each in series if any(value is not None for value in each["values"])]:
            found.append({"title": title, "reading": reading, "data": {"x": list(by_step), "series": series}})
    return found
