from typing import Any

from django.contrib import messages
from django.http import Http404, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST, require_safe

from labeling.access import ProjectRequest, model_scopes, requires
from rankloop.accounts.models import Role
from rankloop.catalog import download as catalog_download
from rankloop.errors import Refused
from rankloop.pages import OptionsForm, posted, refusals_on
from training import curves, launching, lineage, samples
from training.algorithms.config import METHODS
from training.figures import figures
from training.forms import ALL, LaunchForm
from training.models import Run, runs_of

TITLES = {ALL: "All three", **{name: method.title for name, method in METHODS.items()}}
SAMPLES_SHOWN = 16
MOST_COMPARED = 6


def chosen_runs(request: ProjectRequest, key: str) -> list[Run]:
    ids = [each for each in request.GET.getlist(key) if each.isascii() and each.isdigit() and len(each) < 18]
    return list(runs_of(request.project).filter(pk__in=ids).reverse())


@requires(Role.RESEARCHER)
def runs(request: ProjectRequest) -> HttpResponse:
    found = list(runs_of(request.project))
    return render(request, "training/runs.html", {"runs": found, "live": any(run.job.active for run in found)})


def _forms(request: ProjectRequest, method: str) -> tuple[LaunchForm, OptionsForm | None]:
    if method not in TITLES:
        raise Http404
    like = next((run for run in chosen_runs(request, "clone") if run.method == method), None)
    form = LaunchForm(request, method, like)
    return form, None if method == ALL else OptionsForm(
        METHODS[method].options, posted(request), like.options if like else None
    )


def _requests(form: LaunchForm, options: OptionsForm | None) -> list[launching.Request]:
    return (
        form.requests(options.given() if options else {})
        if form.is_valid() and (not options or options.is_valid())
        else []
    )


@requires(Role.ADMIN)
def launch(request: ProjectRequest, method: str) -> HttpResponse:
    form, options = _forms(request, method)
    with refusals_on(form):
        if requests := _requests(form, options):
            first, *others = launching.launch_all(request.project, requests, model_scopes(request.user))
            return redirect("runs", request.project.slug) if others else redirect("run", request.project.slug, first.pk)
    own = METHODS.get(method)
    presets = {"quick": own.quick, "paper's": own.paper} if own else {}
    context = {"form": form, "options": options, "method": method, "own": own, "titles": TITLES, "presets": presets}
    return render(request, "training/launch.html", context)


@requires(Role.ADMIN)
@require_POST
def forecast(request: ProjectRequest, method: str) -> HttpResponse:
    """The part of the launch form that says what its present contents would take, or why they cannot work."""
    try:
        found = launching.preview(request.project, _requests(*_forms(request, method)), model_scopes(request.user))
        context: dict[str, Any] = {"forecasts": found}
    except Refused as error:
        context = {"refusal": str(error)}
    return render(request, "training/forecast.html", context)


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
    try:
        count = samples.send(get_object_or_404(runs_of(request.project), pk=run))
        messages.success(
            request, f"{count:,} new tasks are first in the queue: this run's answers against its start's."
        )
    except Refused as error:
        messages.error(request, str(error))
    return redirect("run", request.project.slug, run)
