"""How much a project holds, and how far its labeling is."""

from collections import Counter, defaultdict
from datetime import timedelta
from typing import Any

from django.db.models import Count, F, Min, Q, Sum
from django.db.models.functions import Least
from django.utils import timezone

from labeling.models import Comparison, Demonstration, Project, Split, Status, Task
from labeling.models.labels import COUNTED

SOURCES_LISTED = 20
PACE_DAYS = 7


def _seconds_left(project: Project, left: int) -> float | None:
    """At the pace of the last week's rankings, nights and breaks included."""
    now = timezone.now()
    recent = project.rankings.filter(
        status=Status.CURRENT, assignment__isnull=False, created_at__gt=now - timedelta(days=PACE_DAYS)
    )
    pace = recent.aggregate(first=Min("created_at"), count=Count("id"))
    return left * (now - pace["first"]).total_seconds() / (pace["count"] - 1) if pace["count"] > 1 and left else None


def summary(project: Project) -> dict[str, Any]:
    splits = {split: dict.fromkeys(("prompts", "rankings", "demonstrations"), 0) for split in Split.values}
    sources: dict[str, Counter[str]] = defaultdict(Counter)
    held_back: Counter[str] = Counter()
    for split, source, reason, count in project.prompts.values_list("split", "source", "held_back").annotate(
        Count("id")
    ):
        splits[split]["prompts"] += count
        sources[source][split] += count
        held_back[reason] += count
    del held_back[""]
    rankings = project.rankings.filter(COUNTED)
    for split, count in rankings.values_list("task__prompt__split").annotate(Count("id")):
        splits[split]["rankings"] = count
    demonstrations = Demonstration.objects.filter(COUNTED, labeler__project=project)
    for split, count in demonstrations.values_list("prompt__split").annotate(Count("id")):
        splits[split]["demonstrations"] = count
    tasks = project.tasks.filter(kind=Task.Kind.RANK, queued=True, wanted__gt=0).aggregate(
        tasks=Count("id"),
        open_tasks=Count("id", filter=Q(done__lt=F("wanted"))),
        labels_wanted=Sum("wanted", default=0),
        labels_done=Sum(Least("done", "wanted"), default=0),
    )
    largest = sorted(sources, key=lambda source: (-sources[source].total(), source))
    rows = [(source, sources[source]) for source in largest[:SOURCES_LISTED]]
    if others := largest[SOURCES_LISTED:]:
        rows.append((f"{len(others):,} others", sum((sources[source] for source in others), Counter())))
    return {
        **{name: sum(split[name] for split in splits.values()) for name in ("prompts", "rankings", "demonstrations")},
        "comparisons": Comparison.objects.filter(ranking__in=rankings).count(),
        "held_back": held_back.total(),
        "held_back_by_reason": dict(held_back),
        **tasks,
        "seconds_left": _seconds_left(project, tasks["labels_wanted"] - tasks["labels_done"]),
        "splits": splits,
        "sources": [
            {"source": source, **{s: own[s] for s in Split.values}, "total": own.total()} for source, own in rows
        ],
    }
