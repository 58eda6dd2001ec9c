from typing import Any

from django.contrib import messages
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST, require_safe

from labeling.access import ProjectRequest, requires
from rankloop.accounts.models import Role
from rankloop.catalog import download as catalog_download
from rankloop.pages import refusals_shown
from training import curves, lineage, samples
from training.algorithms.config import METHODS
from training.figures import figures
from training.models import Run, runs_of

SAMPLES_SHOWN = 16
MOST_COMPARED = 6


def chosen_runs(request: ProjectRequest, key: str) -> list[Run]:
    ids = [each for each in request.GET.getlist(key) if each.isascii() and each.isdigit() and len(each) < 18]
    return list(runs_of(request.project).filter(pk__in=ids).reverse())


@requires(Role.RESEARCHER)
def runs(request: ProjectRequest) -> HttpResponse:
    found = list(runs_of(request.project))
    # Lists of jobs link here, since their app does not know of runs.
    if asked := [run for run in found if str(run.job_id) == request.GET.get("job")]:
        return redirect("run", request.project.slug, asked[0].pk)
    return render(request, "training/runs.html", {"runs": found, "live": [run.job for run in found if run.job.active]})


@requires(Role.RESEARCHER)
def run(request: ProjectRequest, run: int) -> HttpResponse:
    found = get_object_or_404(runs_of(request.project), pk=run)
    first, last = samples.shown(found)
    charts = [*curves.charts([found]), *curves.by_kl(found)]
    context = {"run": found, "job": found.job, "charts": charts, "last": last, "figures": found.figures}
    context |= lineage.around(found, names=request.role >= Role.ADMIN)
    context["sendable"] = first != last and METHODS[found.method].makes == "policy"
    if first and last:
        context["figures"] = found.figures if found.result else figures(first.values, last.values)
        context["samples"] = list(zip(first.samples or [], last.samples or [], strict=False))[:SAMPLES_SHOWN]
    return render(request, "training/run.html", context)


@requires(Role.RESEARCHER)
def compare(request: ProjectRequest) -> HttpResponse:
    found = chosen_runs(request, "run")
    if not 2 <= len(found) <= MOST_COMPARED:
        messages.error(request, f"Tick 2 to {MOST_COMPARED} runs to compare.")
        return redirect("runs", request.project.slug)
    facts = [
        {"method": each.title, "from": each.model, "reward model": each.reward_model, "snapshot": each.snapshot.name}
        | each.options
        for each in found
    ]
    results = [{figure.title: figure.now for figure in each.figures} for each in found]

    def rows(columns: list[dict[str, Any]]) -> dict[str, list[Any]]:
        return {name: [each.get(name, "") for each in columns] for column in columns for name in column}

    differences = {name: values for name, values in rows(facts).items() if len(set(values)) > 1}
    context = {"runs": found, "charts": curves.charts(found), "rows": rows(results) | differences}
    return render(request, "training/compare.html", context | {"live": any(each.job.active for each in found)})


@require_safe
@requires(Role.ADMIN)
def download(request: ProjectRequest, run: int) -> HttpResponseBase:
    return catalog_download.response(get_object_or_404(runs_of(request.project), pk=run).checkpoint)


@require_POST
@requires(Role.ADMIN)
def send_samples(request: ProjectRequest, run: int) -> HttpResponse:
    with refusals_shown(request):
        count = samples.send(get_object_or_404(runs_of(request.project), pk=run))
        messages.success(
            request, f"{count:,} new tasks are first in the queue: this run's answers against its start's."
        )
    return redirect("run", request.project.slug, run)
