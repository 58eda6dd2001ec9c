from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from labeling.access import ProjectRequest, model_scopes, requires
from rankloop.accounts.models import Role
from rankloop.pages import OptionsForm, posted, refusals_on
from training import curves, launching
from training.algorithms.config import METHODS
from training.forms import ALL, LaunchForm
from training.models import runs_of

TITLES = {ALL: "All three", **{name: method.title for name, method in METHODS.items()}}


@requires(Role.RESEARCHER)
def runs(request: ProjectRequest) -> HttpResponse:
    found = list(runs_of(request.project))
    return render(request, "training/runs.html", {"runs": found, "live": any(run.job.active for run in found)})


@requires(Role.ADMIN)
def launch(request: ProjectRequest, method: str) -> HttpResponse:
    if method not in TITLES:
        raise Http404
    project, scopes = request.project, model_scopes(request.user)
    form = LaunchForm(posted(request), request.FILES or None, project, method, scopes)
    options = None if method == ALL else OptionsForm(METHODS[method].options, posted(request))
    if form.is_valid() and (not options or options.is_valid()):
        with refusals_on(form):
            if options:
                return redirect(
                    "run", project.slug, launching.launch(project, form.request(options.given()), scopes).pk
                )
            launching.launch_all(project, form.request({}), scopes)
            return redirect("runs", project.slug)
    quick = METHODS[method].quick if options else {}
    context = {"form": form, "options": options, "method": method, "titles": TITLES, "quick": quick}
    return render(request, "training/launch.html", context)


@requires(Role.RESEARCHER)
def run(request: ProjectRequest, run: int) -> HttpResponse:
    found = get_object_or_404(runs_of(request.project), pk=run)
    validations = found.points.filter(samples__isnull=False).order_by("step")
    first, last = validations.first(), validations.last()
    kept = found.result["metrics"] if found.result else last.values if last else {}
    context = {
        "run": found,
        "job": found.job,
        "charts": curves.charts(found),
        "figures": [(name.removeprefix("validation_"), v, kept.get(name)) for name, v in first.values.items()]
        if first
        else [],
        "samples": list(zip(first.samples or [], last.samples or [], strict=False)) if first and last else [],
        "last": last,
    }
    return render(request, "training/run.html", context)
