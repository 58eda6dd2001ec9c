"""The measurements of one run, or of several, as charts."""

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
    *(
        (
            f"Top-{k} accuracy",
            f"Questions with a right passage among the first {k}. The encoder should rise, and pass BM25.",
            {f"validation_top_{k}": "encoder", f"validation_bm25_top_{k}": "BM25"},
        )
        for k in (1, 5, 20)
    ),
    ("Exact match", "Answers that equal a demonstration. It should rise.", {"validation_exact_match": "validation"}),
    (
        "Reward",
        "The reward model's mean score, with demonstrations at 0. It should rise.",
        {"reward": "rollouts", "validation_reward": "validation", "validation_guard_reward": "guard"},
    ),
    (
        "KL",
        "Nats per response from the starting policy, from samples, so it can dip below 0. A steep rise is suspect.",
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
    (
        "Unfinished",
        "The share of responses that ran to the length limit. If it stays high, raise max_new_tokens.",
        {"unfinished": "rollouts", "validation_unfinished": "validation"},
    ),
    ("KL coefficient", "With kl_target it rises while the KL is above the target.", {"kl_coef": "rollouts"}),
    (
        "Clipped",
        "The share of tokens whose ratio was clipped. Above 0.2, lower the learning rate.",
        {"clipped": "training"},
    ),
    ("Value loss", "How badly the value model predicts the return. It should fall.", {"value_loss": "training"}),
    (
        "Gradient norm",
        "Before clipping. With pretraining text, neither term should dwarf the other.",
        {"train_grad_norm": "training", "policy_grad_norm": "policy", "ptx_grad_norm": "pretraining"},
    ),
]


BY_KL = [
    (
        "Rewards by KL",
        "On validation prompts. Where the training reward climbs and the guard's does not, it is being gamed.",
        {"validation_reward": "training reward", "validation_guard_reward": "guard"},
    ),
    (
        "Response length by KL",
        "If it moves with the reward, length may be what is learned.",
        {"validation_length": "tokens"},
    ),
]


def by_kl(run: Run) -> list[dict[str, Any]]:
    points = [
        x for x in run.points.filter(samples__isnull=False).values_list("values", flat=True) if "validation_kl" in x
    ]
    points.sort(key=lambda each: each["validation_kl"])
    found = []
    for title, reading, metrics in BY_KL if points else []:
        series = [
            {"label": label, "values": [x[name] for x in points]}
            for name, label in metrics.items()
            if name in points[0]
        ]
        data = {"x": [each["validation_kl"] for each in points], "unit": "KL", "series": series}
        found += [{"title": title, "reading": reading, "data": data}] * bool(series)
    return found


def _by_step(run: Run) -> dict[int, dict[str, float]]:
    """A long run is thinned to every nth step; validations are always shown."""
    stride = (run.points.aggregate(last=Max("step"))["last"] or 0) // MAX_POINTS + 1
    points = run.points.alias(rest=Mod("step", stride)).filter(Q(rest=0) | Q(samples__isnull=False))
    by_step: dict[int, dict[str, float]] = {}
    for step, values in points.order_by("step").values_list("step", "values"):
        by_step.setdefault(step, {}).update(values)
    return by_step


def charts(runs: list[Run]) -> list[dict[str, Any]]:
    """One run's lines differ in colour. With several, each run has a colour and each metric a kind of line."""
    measured = [_by_step(run) for run in runs]
    steps, found = sorted({step for own in measured for step in own}), []
    for title, reading, metrics in CHARTS:
        series = []
        for number, (run, own) in enumerate(zip(runs, measured, strict=True)):
            for kind, (name, label) in enumerate(metrics.items()):
                values = [own.get(step, {}).get(name) for step in steps]
                overlaid = {"label": f"{run.name}, {label}", "colour": number, "dash": kind} if len(runs) > 1 else {}
                series += [{"label": label, "values": values} | overlaid] * any(x is not None for x in values)
        if series:
            found.append({"title": title, "reading": reading, "data": {"x": steps, "series": series}})
    return found
