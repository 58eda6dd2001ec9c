from django.contrib import messages
from django.db.models import Prefetch
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_POST

from labeling import browsing, figures, screening
from labeling.access import ProjectRequest, requires
from labeling.forms import PromptFilter, RankingFilter
from labeling.models import Assignment, Ranking, Task
from labeling.models.prompts import HELD
from rankloop.accounts.models import Role
from rankloop.pages import back


@requires(Role.RESEARCHER)
def prompts(request: ProjectRequest) -> HttpResponse:
    form = PromptFilter(request.GET)
    return render(
        request, "labeling/prompts.html", {"form": form, "page": browsing.prompts(request.project, form.given())}
    )


@requires(Role.RESEARCHER)
def rankings(request: ProjectRequest) -> HttpResponse:
    form = RankingFilter(request.GET)
    page = browsing.rankings(request.project, form.given())
    return render(request, "labeling/rankings.html", {"form": form, "page": page})


@requires(Role.RESEARCHER)
def prompt(request: ProjectRequest, prompt: int) -> HttpResponse:
    found = get_object_or_404(request.project.prompts.select_related("reported_by"), pk=prompt)
    candidates = found.candidates.in_bulk()
    skipped = Assignment.objects.filter(state=Assignment.State.SKIPPED).select_related("labeler")
    tasks = found.tasks.filter(kind=Task.Kind.RANK).prefetch_related(
        Prefetch("rankings", Ranking.objects.select_related("labeler").order_by("id")),
        Prefetch("assignments", skipped, to_attr="skips"),
    )
    context = {
        "prompt": found,
        "tasks": [(task, [candidates[pk] for pk in task.candidate_ids]) for task in tasks.order_by("id")],
        "demonstrations": found.demonstrations.select_related("labeler").order_by("id"),
    }
    in_tasks = {pk for task, _ in context["tasks"] for pk in task.candidate_ids}  # type: ignore[attr-defined]
    others = [candidate for pk, candidate in candidates.items() if pk not in in_tasks]
    return render(request, "labeling/prompt.html", context | {"others": others})


@require_POST
@requires(Role.ADMIN)
def release(request: ProjectRequest, prompt: int | None = None) -> HttpResponse:
    """One prompt, or all that are held back and match the filter in the address."""
    project, form = request.project, PromptFilter(request.GET)
    if prompt is None:
        matching = browsing.matching_prompts(project, form.given()).filter(HELD)
        ids = list(matching.values_list("id", flat=True)) if form.is_valid() else []
    else:
        ids = [get_object_or_404(project.prompts, pk=prompt).pk]
    count = screening.release(project, ids)
    figures.expire(project)
    messages.success(request, f"Released {count:,} prompt{'s' * (count != 1)} for labeling.")
    return back(request, "prompts", project.slug)
