"""An evaluation's files and test prompts, as the items that every one of its models gets."""

import random
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import fmean
from typing import Any, TypeVar

from labeling.formats import reading
from labeling.models import Project, Split
from labeling.models.prompts import ADMITTED
from rankloop.errors import Refused
from rankloop.ranks import pairs
from rankloop.text import decoding
from rankloop.text.clean import clean_text
from rankloop.text.decoding import Row
from rankloop.text.rows import Reader, fold
from training.evaluating.options import VERDICTS

T = TypeVar("T")
TEXT_CHARACTERS = 200_000  # from a text's end


def some(items: list[T], count: int, seed: int) -> list[T]:
    return random.Random(seed).sample(items, min(count, len(items)))


def test_prompts(project: Project, count: int, seed: int) -> list[Any]:
    prompts = project.prompts.filter(ADMITTED, split=Split.TEST).order_by("id")
    chosen = some(list(prompts.values_list("id", flat=True)), min(count, 10_000), seed)
    return list(prompts.filter(pk__in=chosen).values("uid", "messages", "evidence"))


def text_end(path: Path) -> str:
    with path.open("rb") as file, decoding.unpacked(file) as stream, decoding.open_text(stream) as text:
        return clean_text("".join(deque(iter(lambda: text.read(TEXT_CHARACTERS // 10), ""), 10)))


def items(task: str, path: Path, name: str) -> list[dict[str, Any]]:
    from retrieval.engine import judgments

    if not (queries := [query for query in judgments.queries(path, name) if query.answers]):
        raise Refused(f"No row of {name} has {'a `label`' if task == 'facts' else '`answers`'}.")
    if task == "questions":
        return [{"text": query.answers[0], "answers": [query.text]} for query in queries]
    if task != "facts":
        return [{"text": query.text, "answers": query.answers} for query in queries]
    if unknown := [query.answers[0] for query in queries if fold(query.answers[0]) not in VERDICTS]:
        raise Refused(f"{name}: a label must be supports, refutes or not enough info, not {unknown[0][:40]!r}.")
    return [{"text": query.text, "answers": [VERDICTS[fold(query.answers[0])]]} for query in queries]


def _listed(rows: Iterable[Row]) -> Iterator[Row]:
    """RewardBench 2 has lists of chosen and of rejected texts."""
    for row in rows:
        sides = [row.data.get(name) for name in ("chosen", "rejected")] if isinstance(row.data, dict) else [None]
        if all(isinstance(side, list) and side and all(isinstance(x, str) for x in side) for side in sides):
            chosen, rejected = row.data.pop("chosen"), row.data.pop("rejected")
            row.data |= {"responses": chosen + rejected, "rankings": [[1] * len(chosen) + [2] * len(rejected)]}
        yield row


def preferences(path: Path, name: str) -> tuple[list[dict[str, Any]], int]:
    """Each prompt with its texts and the untied pairs of them; and how many rows cannot be used."""
    found, unusable = list[dict[str, Any]](), 0
    for _, record in reading.records(_listed(Reader(path, name, reading.is_main_column({}))), {}, Counter()):
        judged = [
            pair[:2] for each in (record.rankings if record else []) for pair in pairs(each.ranks) if not pair.tie
        ]
        unusable += not judged
        if record and judged:
            subset = record.extra.get("subset") or record.rankings[0].extra.get("subset")
            own = {"prompt": record.messages, "evidence": record.evidence, "texts": [x.text for x in record.responses]}
            found.append(own | {"id": len(found), "pairs": judged, "subset": str(subset or "")[:100]})
    if not found:
        raise Refused(f"{name} has no rankings or pairs.")
    return found, unusable


def accuracies(rows: list[dict[str, Any]], scores: dict[int, list[float]]) -> dict[str, dict[str, float]]:
    """Over all prompts and by `subset`. Equal scores are half right; `all_right` is RewardBench's figure."""
    import numpy as np

    from rankloop.resampling import interval, resampled_sums

    groups = defaultdict(list)
    for row in (each for each in rows if each["id"] in scores):
        own, sizes = scores[row["id"]], list(map(len, row["texts"]))
        right, longer = ([(np.sign(x[a] - x[b]) + 1) / 2 for a, b in row["pairs"]] for x in (own, sizes))
        for subset in {"", row["subset"]}:
            groups[subset].append((sum(right), len(right), sum(longer), min(right) == 1))
    found = {}
    for subset, counts in sorted(groups.items()):
        table = np.array(counts, float)
        sums = resampled_sums({"right": table[:, 0], "pairs": table[:, 1]}, np.arange(len(table)))
        low, high = interval(shares := sums["right"] / sums["pairs"])
        own_figures = {"prompts": len(table), "accuracy": float(shares[0]), "low": low, "high": high}
        floor = float(table[:, 2].sum() / table[:, 1].sum())
        found[subset or "all"] = own_figures | {"all_right": fmean(table[:, 3]), "longer_wins": floor}
    return found
