"""What a checkpoint's folder says about where it came from: rankloop.json, and a model card."""

import json
from pathlib import Path
from typing import Any

from django.template.loader import render_to_string

from rankloop.ml.shape import is_encoder
from training.models import Run

FORMAT_VERSION = 1


def _facts(run: Run) -> dict[str, Any]:
    facts = {key: value for key, value in run.as_json().items() if key not in ("id", "job", "state", "error")}
    # A checkpoint may be published, and where a model's folder lay on the server is nobody's business.
    facts |= {key: Path(facts[key]).name for key in ("model", "reward_model") if (facts[key] or "").startswith("/")}
    return facts | {"pretrain_text": run.pretrain_text and run.pretrain_text.sha256}


def ancestors(run: Run) -> list[Run]:
    """The runs whose models this one builds on, however indirectly, oldest first."""
    found: dict[int, Run] = {}
    names = set(run.checkpoint.parents)
    while runs := list(Run.objects.filter(checkpoint__name__in=names).exclude(pk__in=found)):
        found |= {each.pk: each for each in runs}
        names = {name for each in runs for name in each.checkpoint.parents}
    return [found[pk] for pk in sorted(found)]


def write(run: Run, folder: Path) -> None:
    facts, earlier = _facts(run), [_facts(each) for each in ancestors(run)]
    lineage = facts | {"format_version": FORMAT_VERSION, "ancestors": earlier}
    (folder / "rankloop.json").write_text(json.dumps(lineage, indent=2) + "\n")
    chat = not is_encoder(json.loads((folder / "config.json").read_text()))
    card = render_to_string(
        "training/card.md", {"run": run, "facts": facts, "lineage": [*earlier, facts], "chat": chat}
    )
    (folder / "README.md").write_text(card, encoding="utf-8")
