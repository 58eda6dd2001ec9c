"""Which tasks wait for review because their labelers differ."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import combinations

from labeling.models import Ranking, Task
from labeling.models.labels import COUNTED

REVIEW_FROM = 1 / 3


def disagreement_to_review(rankings: Sequence[Sequence[int]]) -> float | None:
    """How often two labelers order a pair in opposite ways, if that is often enough to be looked at."""
    if len(rankings) < 2:
        return None
    places = list(combinations(range(len(rankings[0])), 2))
    opposed = sum(sum(r[i] < r[j] for r in rankings) * sum(r[i] > r[j] for r in rankings) for i, j in places)
    share = opposed / (len(places) * len(rankings) * (len(rankings) - 1) / 2)
    return share if share >= REVIEW_FROM else None


def review_disagreements(tasks: Collection[int]) -> None:
    """Put these tasks in the review queue, or take them out, as their rankings now stand."""
    rankings = defaultdict(list)
    for task, ranks in Ranking.objects.filter(COUNTED, task__in=tasks).values_list("task", "ranks"):
        rankings[task].append(ranks)
    by_share = defaultdict(list)
    for task in tasks:
        by_share[disagreement_to_review(rankings[task])].append(task)
    for share, ids in by_share.items():
        changed = Task.objects.filter(pk__in=ids, gold__isnull=True, study=None).exclude(disagreement=share)
        changed.update(disagreement=share)
