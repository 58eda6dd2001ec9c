"""What people's rankings say about models: the leaderboard, and studies."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from labeling import figures, studies
from labeling.access import ProjectRequest, admin_to_post, model_scopes, requires
from labeling.model_forms import ModelsForm, model_field
from rankloop.accounts.models import Role
from rankloop.pages import OptionsForm, refusals_on, refusals_shown


class StudyForm(ModelsForm):
    a = model_field("Model A", "Usually the new one.")
    b = model_field("Model B")
    field_order = ["a", "b"]


@requires(Role.RESEARCHER)
def leaderboard(request: ProjectRequest) -> HttpResponse:
    return render(request, "labeling/leaderboard.html", {"standings": figures.get(request.project, "standings")})


@requires(Role.RESEARCHER)
def study_list(request: ProjectRequest) -> HttpResponse:
    project, options = request.project, OptionsForm(studies.StudyOptions, admin_to_post(request))
    form = StudyForm(request)
    if form.is_valid() and options.is_valid():
        with refusals_on(form):
            a, b, corpus = (form.cleaned_data[name] for name in ("a", "b", "corpus"))
            study = studies.start(project, a, b, options.given(), model_scopes(request.user), corpus)
            return redirect("study", project.slug, study.pk)
    found = [studies.result(each) for each in project.studies.select_related("job").order_by("-id")[:50]]
    return render(request, "labeling/studies.html", {"form": form, "options": options, "studies": found})


@requires(Role.RESEARCHER)
def study(request: ProjectRequest, pk: int) -> HttpResponse:
    found = get_object_or_404(request.project.studies, pk=pk)
    return render(request, "labeling/study.html", {"study": studies.result(found), "job": found.job})


@require_POST
@requires(Role.ADMIN)
def close_study(request: ProjectRequest, pk: int) -> HttpResponse:
    with refusals_shown(request):
        studies.close(get_object_or_404(request.project.studies, pk=pk))
    return redirect("study", request.project.slug, pk)
