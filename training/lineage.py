"""What a checkpoint's folder says about where it came from: rankloop.json, and a model card."""

import json
from pathlib import Path
from typing import Any

from django.template.loader import render_to_string

from labeling.exporting.pseudonyms import Pseudonyms
from rankloop.catalog.models import Kind
from rankloop.ml.shape import is_encoder
from training.models import Run, runs_of

FORMAT_VERSION = 1


def _facts(run: Run) -> dict[str, Any]:
    facts = {key: value for key, value in run.as_json().items() if key not in ("id", "job", "state", "error")}
    # A checkpoint may be published, and where a model's folder lay on the server is nobody's business.
    facts |= {
        key: Path(facts[key]).name for key in ("model", "reward_model", "guard") if (facts[key] or "").startswith("/")
    }
    return facts | {"pretrain_text": run.pretrain_text and run.pretrain_text.sha256}


def ancestors(run: Run) -> list[Run]:
    """The runs whose models this one builds on, however indirectly, oldest first."""
    found: dict[int, Run] = {}
    names = set(run.checkpoint.parents)
    while runs := list(Run.objects.filter(checkpoint__name__in=names).exclude(pk__in=found)):
        found |= {each.pk: each for each in runs}
        names = {name for each in runs for name in each.checkpoint.parents}
    return [found[pk] for pk in sorted(found)]


def around(run: Run, names: bool) -> dict[str, Any]:
    """For its page: the models that it was made from and those made from it, with their runs, and its labelers."""
    runs = {each.name: each for each in runs_of(run.project)}
    roles = {"Started from": run.model, "Reward model": run.reward_model, "Guard": run.guard}
    pseudonyms, labels = Pseudonyms(run.project), run.snapshot.card.get("training_labels", [])
    return {
        "parents": [(role, name, runs.get(name)) for role, name in roles.items() if name],
        "children": [each for each in runs.values() if run.name in each.checkpoint.parents],
        "labelers": [((names and pseudonyms.name_behind(name)) or name, count) for name, count in labels],
    }


def to_compare(run: Run) -> dict[str, str]:
    """What shows the cost of alignment: the base, the SFT model, and each finished policy that was made from that."""
    finished = runs_of(run.project).filter(checkpoint__ready=True, checkpoint__kind=Kind.POLICY)
    start = run.name if run.method == "sft" else run.model
    base = [each.model for each in finished.filter(checkpoint__name=start) if not each.model.startswith("/")]
    siblings = [each.name for each in reversed(finished.filter(model=start)[:6])]
    models = " ".join(dict.fromkeys([*base, start, *siblings, run.name]))
    return {"models": models, "reward_model": run.reward_model, "reference": start}


def write(run: Run, folder: Path) -> None:
    facts, earlier = _facts(run), [_facts(each) for each in ancestors(run)]
    lineage = facts | {"format_version": FORMAT_VERSION, "ancestors": earlier}
    (folder / "rankloop.json").write_text(json.dumps(lineage, indent=2) + "\n")
    chat = not is_encoder(json.loads((folder / "config.json").read_text()))
    card = render_to_string(
        "training/card.md", {"run": run, "facts": facts, "lineage": [*earlier, facts], "chat": chat}
    )
    (folder / "README.md").write_text(card, encoding="utf-8")
