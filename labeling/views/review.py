"""The quality page, the review queue, and the admin's decisions."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib import messages
from django.db.models import Prefetch
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_POST

from labeling import decisions, figures
from labeling.access import ProjectRequest, View, requires
from labeling.browsing import RANKING_STATES
from labeling.models import Demonstration, Ranking, Status
from rankloop.accounts.models import Role
from rankloop.pages import back, refusals_shown

LISTED = 25
LABELERS_LISTED = 100


@requires(Role.RESEARCHER)
def quality(request: ProjectRequest) -> HttpResponse:
    project = request.project
    result, search = figures.get(project, "quality"), request.GET.get("q", "").strip()
    rows = [row for row in (result.data or {}).get("labelers", []) if search.casefold() in row["name"].casefold()]
    states = project.labelers.in_bulk([row["id"] for row in rows[:LABELERS_LISTED]] or [0])
    context = {
        "quality": result,
        "summary": figures.get(project, "summary"),
        "labelers": [(row, states[row["id"]]) for row in rows[:LABELERS_LISTED]],
        "unlisted": len(rows[LABELERS_LISTED:]),
        "search": search,
    }
    return render(request, "labeling/quality.html", context)


@requires(Role.ADMIN)
def queue(request: ProjectRequest) -> HttpResponse:
    project = request.project
    current = Ranking.objects.filter(status=Status.CURRENT).select_related("labeler").order_by("id")
    disputed = project.tasks.filter(disagreement__isnull=False).order_by("-disagreement", "-id")
    contradicted = project.rankings.filter(contradiction__isnull=False).filter(RANKING_STATES["contradicted"])
    context: dict[str, Any] = {
        "reports": project.prompts.filter(in_review=True).select_related("reported_by").order_by("id")[:LISTED],
        "tasks": disputed.select_related("prompt").prefetch_related(Prefetch("rankings", current))[:LISTED],
        "contradicted": contradicted.select_related("labeler", "task__prompt").order_by("-contradiction")[:LISTED],
        "paused": project.labelers.filter(paused=True, excluded=False).order_by("name")[:LISTED],
    }
    full = any(len(rows) == LISTED for rows in context.values())
    return render(request, "labeling/review.html", context | {"first": full and LISTED})


def decision(view: Callable[..., str]) -> View:
    """A button: the view acts and says what it did, and the admin is back where they were."""

    @require_POST
    @requires(Role.ADMIN)
    @wraps(view)
    def press(request: ProjectRequest, pk: int) -> HttpResponse:
        with refusals_shown(request):
            messages.success(request, view(request, pk, request.POST.get("action", "")))
        return back(request, "review", request.project.slug)

    return press


@decision
def decide_task(request: ProjectRequest, pk: int, action: str) -> str:
    ranks = [int(rank) if rank.isdecimal() and len(rank) < 5 else None for rank in request.POST.getlist("rank")]
    return decisions.on_task(get_object_or_404(request.project.tasks, pk=pk), action, request.user.username, ranks)


@decision
def decide_ranking(request: ProjectRequest, pk: int, action: str) -> str:
    return decisions.on_label(get_object_or_404(request.project.rankings, pk=pk), action)


@decision
def decide_demonstration(request: ProjectRequest, pk: int, action: str) -> str:
    return decisions.on_label(get_object_or_404(Demonstration, pk=pk, prompt__project=request.project), action)


@decision
def decide_prompt(request: ProjectRequest, pk: int, action: str) -> str:
    return decisions.on_prompt(get_object_or_404(request.project.prompts, pk=pk), action)


@decision
def decide_labeler(request: ProjectRequest, pk: int, action: str) -> str:
    return decisions.on_labeler(get_object_or_404(request.project.labelers, pk=pk), action)
