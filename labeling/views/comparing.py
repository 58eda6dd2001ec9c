"""The leaderboard, studies, and the playground."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from labeling import figures, playground, studies
from labeling.access import ProjectRequest, admin_to_post, model_scopes, requires
from labeling.model_forms import ModelsForm, model_field, reward_field
from rankloop.accounts.models import Role
from rankloop.errors import Refused
from rankloop.pages import OptionsForm, done, posted, refusals_on
from retrieval.generators.options import PlayOptions


class StudyForm(ModelsForm):
    a = model_field("Model A", "Usually the new one.")
    b = model_field("Model B")
    field_order = ["a", "b"]


class PlayForm(ModelsForm):
    prompt = forms.CharField(widget=forms.Textarea({"rows": 3, "dir": "auto"}))
    models = model_field("Models", f"Up to {playground.MOST_MODELS}, separated by spaces; each may be MODE:MODEL.")
    reward_model = reward_field("Scores the answers, and picks one under best_of.")
    field_order = ["prompt", "models", "reward_model"]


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
    try:
        studies.close(get_object_or_404(request.project.studies, pk=pk))
    except Refused as error:
        messages.error(request, str(error))
    return redirect("study", request.project.slug, pk)


@requires(Role.ADMIN)
def play(request: ProjectRequest) -> HttpResponse:
    form, options = PlayForm(request), OptionsForm(PlayOptions, posted(request))
    form.initial.setdefault("models", " ".join(form.writers[:2]))
    form.initial.setdefault("reward_model", next(iter(form.rewards), ""))
    context: dict[str, Any] = {"form": form, "options": options}
    if form.is_valid() and options.is_valid():
        given = form.cleaned_data
        with refusals_on(form):
            asked = given["prompt"], form.names("models"), given["reward_model"], given["corpus"], options.given()
            context |= playground.compare(request.project, *asked, model_scopes(request.user))
    return render(request, "labeling/playground.html", context)


@require_POST
@requires(Role.ADMIN)
def send(request: ProjectRequest) -> HttpResponse:
    try:
        prompt = playground.send(request.project, request.user.username, request.POST.get("ticket", ""))
    except Refused as error:
        messages.error(request, str(error))
        return redirect("playground", request.project.slug)
    return done(request, "The answers are first in the labelers' queue.", "prompt", request.project.slug, prompt.pk)
