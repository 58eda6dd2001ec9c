from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from labeling.access import ProjectRequest, model_scopes, requires
from labeling.model_forms import ModelsForm, model_field
from labeling.models import Project
from rankloop.accounts.models import Role
from rankloop.catalog import services as catalog
from rankloop.commands import key_values
from rankloop.pages import refusals_on, refusals_shown
from training import launching, rounds, texts
from training.models import PretrainText, Round
from training.views.launch import forecast_part


class RoundForm(ModelsForm):
    corpus = None  # type: ignore[assignment]
    model = model_field("Base model", "SFT starts from it in every round.")
    upload = forms.FileField(label="Pretraining text", required=False)
    preset = forms.ChoiceField(choices=launching.PRESETS, initial="quick", widget=forms.RadioSelect)
    settings = forms.CharField(required=False, help_text="Such as `seed=1 ppo.episodes=1024 generate.limit=50`.")


@requires(Role.RESEARCHER)
def standing(request: ProjectRequest) -> HttpResponse:
    """The part of the project's home page that says where the loop stands."""
    last = rounds.latest(request.project)
    context = {"round": last, "steps": rounds.steps(last) if last else [], "loop": rounds.standing(request.project)}
    return render(request, "training/standing.html", context)


def _last_text(project: Project) -> PretrainText | None:
    last = rounds.latest(project)
    return last.policy.pretrain_text if last else PretrainText.objects.filter(project=project).order_by("id").last()


def _asked(project: Project, given: dict[str, Any]) -> rounds.Request:
    text = texts.store(project, given["upload"].name, given["upload"]) if given["upload"] else _last_text(project)
    return rounds.Request(given["model"], text, given["preset"], key_values(given["settings"].split(), "A setting"))


@requires(Role.ADMIN)
def new_round(request: ProjectRequest) -> HttpResponse:
    project, form = request.project, RoundForm(request)
    last, text = rounds.latest(project), _last_text(project)
    added = catalog.visible([]).filter(kind="policy", job=None).values_list("name", flat=True).first()
    form.initial.setdefault("model", last.base if last else added or catalog.DEFAULT_MODEL)
    form.fields["upload"].help_text = f"By default {text.name}." if text else "Without one, the round runs plain PPO."
    if form.is_valid():
        with refusals_on(form):
            rounds.start(project, _asked(project, form.cleaned_data), model_scopes(request.user))
            return redirect("overview", project.slug)
    return render(request, "training/round.html", {"form": form, "number": last.number + 1 if last else 1})


@require_POST
@requires(Role.ADMIN)
def forecast(request: ProjectRequest) -> HttpResponse:
    project, form, scopes = request.project, RoundForm(request), model_scopes(request.user)
    return forecast_part(
        request, lambda: rounds.preview(project, _asked(project, form.cleaned_data), scopes) if form.is_valid() else []
    )


@require_POST
@requires(Role.ADMIN)
def resume_round(request: ProjectRequest, pk: int) -> HttpResponse:
    with refusals_shown(request):
        rounds.resume(get_object_or_404(Round, project=request.project, pk=pk))
    return redirect("overview", request.project.slug)
