"""The leaderboard of the models whose responses were ranked, and how far each model judge agrees with people."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
from django.db.models.functions import Length

from labeling.models import Candidate, Project, Status
from labeling.models.labels import COUNTED
from labeling.stats import strengths
from rankloop import sql
from rankloop.ranks import pairs
from rankloop.resampling import interval, resampled_sums

CHUNK = 2000
MOST_MODELS = 200  # those with the most matches


def _matches(project: Project, names: dict[str, int]) -> Iterator[np.ndarray]:
    counted = project.rankings.filter(COUNTED, task__gold__isnull=True, task__prompt__report="")
    for rows in sql.in_batches(counted.values_list("id", "task__prompt", "task__candidate_ids", "ranks"), CHUNK):
        named = Candidate.objects.filter(prompt__in={row[1] for row in rows}).exclude(model="")
        about = {
            pk: (names.setdefault(x, len(names)), n) for pk, x, n in named.values_list("id", "model", Length("text"))
        }
        found = []
        for _, prompt, ids, ranks in rows:
            own = [(*about[pk], rank) for pk, rank in zip(ids, ranks, strict=True) if pk in about]
            found += [(prompt, *a, *b) for a, b in combinations(own, 2) if a[0] != b[0]]
        yield np.array(found, np.int64).reshape(-1, 7)


def leaderboard(project: Project) -> dict[str, Any]:
    names: dict[str, int] = {}
    table = np.concatenate([np.zeros((0, 7), np.int64), *_matches(project, names)])
    busiest = np.argsort(-np.bincount(table[:, [1, 4]].ravel()), kind="stable")[:MOST_MODELS]
    prompt, a, a_length, a_rank, b, b_length, b_rank = table[np.isin(table[:, [1, 4]], busiest).all(1)].T
    if not len(prompt):
        return {"models": [], "matches": 0, "groups": 0, "twice_as_long": None}
    used, numbers, played = np.unique([a, b], return_inverse=True, return_counts=True)
    longer = (a_length - b_length) / np.maximum(1, a_length + b_length)
    matches = strengths.Matches(prompt, *numbers.reshape(2, -1), np.sign(b_rank - a_rank), longer)  # type: ignore[call-arg]
    raw, controlled = (strengths.fit(matches, len(used), by_length) for by_length in (False, True))

    def figure(fit: strengths.Fit, i: int) -> dict[str, float]:
        value, margin = float(fit.strengths[i]), float(fit.margins[i])
        return {"value": value, "low": value - margin, "high": value + margin}

    listed = list(names)
    rows = [
        {"model": listed[used[i]], "matches": int(played[i]), "group": int(raw.groups[i]) + 1}
        | {"raw": figure(raw, i), "controlled": figure(controlled, i)}
        for i in np.lexsort((-raw.strengths, raw.groups))
    ]
    return {
        "models": rows,
        "matches": len(prompt),
        "groups": int(raw.groups.max()) + 1,
        "twice_as_long": controlled.length / 3,
    }


def judges(project: Project) -> list[dict[str, Any]]:
    """Of the pairs that both a judge and a person ordered, the share that they ordered alike."""
    judged = project.rankings.filter(status=Status.JUDGE)
    by_people = project.rankings.filter(COUNTED, task__in=judged.values("task"))
    people, rows, counts = defaultdict(list), defaultdict(list), Counter[str]()
    for task, ranks in by_people.values_list("task", "ranks"):
        people[task].append(ranks)
    for name, task, prompt, ranks in judged.values_list("labeler__name", "task", "task__prompt", "ranks"):
        counts[name] += 1
        for better, worse, tie in (pair for theirs in people[task] for pair in pairs(theirs)):
            if not tie:
                rows[name].append((prompt, ranks[better] < ranks[worse], ranks[better] != ranks[worse]))
    found = []
    for name, count in sorted(counts.items()):
        prompts, alike, ordered = np.array(rows[name], int).reshape(-1, 3).T
        row = {
            "judge": name,
            "rankings": count,
            "pairs": len(prompts),
            "ordered": int(ordered.sum()),
            "agreement": None,
        }
        if ordered.any():
            sums = resampled_sums({"alike": alike, "ordered": ordered}, prompts)
            values = sums["alike"] / np.where(sums["ordered"], sums["ordered"], np.nan)
            row["agreement"] = dict(zip(("value", "low", "high"), (float(values[0]), *interval(values)), strict=True))
        found.append(row)
    return found


def standings(project: Project) -> dict[str, Any]:
    return leaderboard(project) | {"judges": judges(project)}
