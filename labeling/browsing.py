"""Searching and filtering prompts and rankings, newest first.

One request looks through a fixed number of rows and says where to go on, so it takes the same time in any project.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet

from labeling.duplicates import normalise
from labeling.models import Demonstration, Project, Ranking, Status, Task
from labeling.models.prompts import HELD
from labeling.models.tasks import FREE

WINDOW = 10_000
PAGE = 50

_rankings = Ranking.objects.filter(task__prompt=OuterRef("pk"), status=Status.CURRENT)
_tasks = Task.objects.filter(prompt=OuterRef("pk"), kind=Task.Kind.RANK)
_demonstrations = Demonstration.objects.filter(prompt=OuterRef("pk"), status=Status.CURRENT)
PROMPT_STATES = {
    "ranked": Q(Exists(_rankings)),
    "unranked": Q(~Exists(_rankings)),
    "no_candidates": Q(~Exists(_tasks)),
    "answered": Q(Exists(_demonstrations)),
    "held_back": HELD,
    "reported": ~Q(report=""),
    "flagged": ~Q(sensitive=""),
    "in_review": Q(in_review=True),
    "gold": Q(pk__in=Task.objects.filter(gold__isnull=False).values("prompt")),
}
RANKING_STATES = {
    "current": Q(status=Status.CURRENT),
    "superseded": Q(status=Status.SUPERSEDED),
    "rejected": Q(status=Status.REJECTED),
    "judge": Q(status=Status.JUDGE),
    "contradicted": Q(status=Status.CURRENT, contradiction__gt=0),
    "all_bad": Q(all_bad=True),
    "commented": ~Q(comment=""),
}
TASK_STATES = {"free": FREE, "disputed": Q(disagreement__isnull=False), "gold": Q(gold__isnull=False)}


@dataclass(frozen=True)
class Page:
    rows: list[Any]
    before: int | None  # where the next page starts; None at the end


def page(everything: QuerySet[Any], matching: QuerySet[Any], before: int | None) -> Page:
    older = Q(id__lt=before) if before else Q()
    edge = everything.filter(older).order_by("-id").values_list("id", flat=True)[WINDOW : WINDOW + 1].first()
    rows = list(matching.filter(older, id__gt=edge or 0).order_by("-id")[: PAGE + 1])
    return Page(rows[:PAGE], rows[PAGE - 1].pk if len(rows) > PAGE else edge and edge + 1)


def _exact(given: Mapping[str, Any], **columns: str) -> dict[str, Any]:
    return {column: given[name] for name, column in columns.items() if given.get(name)}


def matching_prompts(project: Project, given: Mapping[str, Any]) -> QuerySet[Any]:
    prompts = project.prompts.filter(**_exact(given, split="split", source="source", user_id="user_id"))
    if text := normalise(given.get("q") or ""):
        prompts = prompts.filter(text__contains=text)
    return prompts.filter(PROMPT_STATES.get(given.get("state", ""), Q()))


def prompts(project: Project, given: Mapping[str, Any]) -> Page:
    matching = matching_prompts(project, given).annotate(ranked=Exists(_rankings), answered=Exists(_demonstrations))
    return page(project.prompts.all(), matching, given.get("before"))


def matching_rankings(project: Project, given: Mapping[str, Any]) -> QuerySet[Any]:
    found = project.rankings.filter(**_exact(given, split="task__prompt__split", labeler="labeler__name"))
    if text := normalise(given.get("q") or ""):
        found = found.filter(Q(task__prompt__text__contains=text) | Q(comment__icontains=text))
    return found.filter(RANKING_STATES.get(given.get("state", ""), Q()))


def rankings(project: Project, given: Mapping[str, Any]) -> Page:
    matching = matching_rankings(project, given).select_related("labeler", "task__prompt")
    return page(project.rankings.all(), matching, given.get("before"))
