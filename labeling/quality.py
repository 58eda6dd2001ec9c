"""The figures of the quality page."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from itertools import accumulate
from statistics import median
from typing import Any

import numpy as np
from django.db.models.functions import Length

from labeling.models import Candidate, Project, Status
from labeling.stats import agreement, outliers
from labeling.stats.votes import Ballot, Votes
from rankloop import sql

CHUNK = 2000
KAPPA_LABELERS = 8
KAPPA_PAIRS = 20


class Work:
    """Reads a project's current rankings, and keeps who made how many, when and how fast."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.rankings: Counter[int] = Counter()
        self.hurried: Counter[int] = Counter()
        self.seconds: dict[int, list[float]] = defaultdict(list)
        self.by_hour: Counter[int] = Counter()

    def __iter__(self) -> Iterator[Ballot]:
        columns = ("id", "task__prompt", "labeler", "task__candidate_ids", "ranks", "shown", "seconds", "created_at")
        for rows in sql.in_batches(self.project.rankings.filter(status=Status.CURRENT).values_list(*columns), CHUNK):
            candidates = Candidate.objects.filter(prompt__in={row[1] for row in rows})
            length = dict(candidates.values_list("id", Length("text")))
            for _, prompt, labeler, ids, ranks, shown, seconds, created_at in rows:
                lengths = [length[pk] for pk in ids]
                self.rankings[labeler] += 1
                if created_at:
                    self.by_hour[int(created_at.timestamp()) // 3600] += 1
                if seconds is not None:
                    self.seconds[labeler].append(seconds)
                    self.hurried[labeler] += outliers.hurried(seconds, sum(lengths))
                positions = [shown.index(i) for i in range(len(ids))] if shown else range(len(ids))
                yield Ballot(prompt, labeler, ids, ranks, positions, lengths)


def _plain(found: dict[str, agreement.Estimate]) -> dict[str, Any]:
    return {name: asdict(estimate) for name, estimate in found.items()}


def quality(project: Project) -> dict[str, Any]:
    """An excluded labeler has figures of their own, but no part in anyone else's."""
    work = Work(project)
    votes = Votes.of(work)
    names = dict(project.labelers.values_list("id", "name"))
    excluded = set(project.labelers.filter(excluded=True).values_list("id", flat=True))
    counted = ~np.isin(votes.labeler, list(excluded))
    columns = agreement.terms(votes, counted)
    overall = agreement.estimates(columns, votes.prompt, np.flatnonzero(counted), everyone=True)

    order = np.argsort(votes.labeler, kind="stable")
    ids, starts = np.unique(votes.labeler[order], return_index=True)
    judged = max(1, sum(count >= outliers.LEAST_RANKINGS for count in work.rankings.values()))
    labelers = []
    for pk, rows in zip(ids.tolist(), np.split(order, starts[1:]), strict=False):
        own, timed = agreement.estimates(columns, votes.prompt, rows, everyone=False), work.seconds[pk]
        flags = outliers.flags(own, overall, work.rankings[pk], judged, pk not in excluded)
        if len(timed) >= outliers.LEAST_RANKINGS and work.hurried[pk] >= outliers.HURRIED_SHARE * len(timed):
            flags.append("faster than reading")
        labelers.append(
            {
                "id": pk,
                "name": names[pk],
                "rankings": work.rankings[pk],
                "median_seconds": median(timed) if timed else None,
                "hurried": work.hurried[pk] / len(timed) if timed else None,
                "flags": flags,
                **_plain(own),
            }
        )
    busiest = sorted([pk for pk, _ in work.rankings.most_common() if pk not in excluded][:KAPPA_LABELERS])
    hours = sorted(work.by_hour)
    totals = list(accumulate((work.by_hour[hour] for hour in hours), initial=0)) if hours else []
    return {
        "overall": _plain(overall),
        "labelers": sorted(labelers, key=lambda row: (-len(row["flags"]), -row["rankings"], row["name"])),
        "kappas": [
            {"labelers": sorted([names[one], names[other]]), "pairs": pairs, "kappa": kappa}
            for one, other, pairs, kappa in agreement.kappas(votes, busiest, KAPPA_PAIRS)
        ],
        "progress": {
            "time": True,
            "x": [hour * 3600 for hour in [*hours[:1], *(hour + 1 for hour in hours)]],
            "series": [{"label": "rankings", "values": totals}],
        },
    }
