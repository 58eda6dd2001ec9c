from collections.abc import Callable
from typing import Any

from django.http import Http404, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from labeling.access import ProjectRequest, model_scopes, requires
from rankloop.accounts.models import Role
from rankloop.errors import Refused
from rankloop.pages import OptionsForm, posted, refusals_on
from training import launching
from training.algorithms.config import METHODS
from training.forecast import Forecast
from training.forms import ALL, LaunchForm
from training.views.runs import chosen_runs

TITLES = {ALL: "All three", **{name: method.title for name, method in METHODS.items()}}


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


def forecast_part(request: ProjectRequest, preview: Callable[[], list[Forecast]]) -> HttpResponse:
    """The part of a form that says what its present contents would take, or why they cannot work."""
    try:
        context: dict[str, Any] = {"forecasts": preview()}
    except Refused as error:
        context = {"refusal": str(error)}
    return render(request, "training/forecast.html", context)


@requires(Role.ADMIN)
@require_POST
def forecast(request: ProjectRequest, method: str) -> HttpResponse:
    project, scopes = request.project, model_scopes(request.user)
    return forecast_part(request, lambda: launching.preview(project, _requests(*_forms(request, method)), scopes))
