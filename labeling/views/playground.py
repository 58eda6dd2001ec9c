from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from labeling import playground
from labeling.access import ProjectRequest, model_scopes, requires
from labeling.model_forms import MODES, ModelsForm, model_field, reward_field
from rankloop.accounts.models import Role
from rankloop.pages import OptionsForm, done, posted, refusals_on, refusals_shown
from retrieval.generators.options import PlayOptions


class PlayForm(ModelsForm):
    prompt = forms.CharField(widget=forms.Textarea({"rows": 3, "dir": "auto"}))
    models = model_field("Models", f"Up to {playground.MOST_MODELS}, separated by spaces. {MODES}")
    reward_model = reward_field("Scores the answers, and picks one under `best_of`.")
    field_order = ["prompt", "models", "reward_model"]


@requires(Role.ADMIN)
def play(request: ProjectRequest) -> HttpResponse:
    form, options = PlayForm(request), OptionsForm(PlayOptions, posted(request))
    form.initial.setdefault("models", " ".join(form.near[:2]))
    form.initial.setdefault("reward_model", form.reward)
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
    with refusals_shown(request):
        prompt = playground.send(request.project, request.user.username, request.POST.get("ticket", ""))
        return done(request, "The answers are first in the labelers' queue.", "prompt", request.project.slug, prompt.pk)
    return redirect("playground", request.project.slug)
