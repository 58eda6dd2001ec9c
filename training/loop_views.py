"""The pages of evaluations, of models that assist the labeling, and of rounds."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from labeling.access import ProjectRequest, admin_to_post, model_scopes, requires
from labeling.model_forms import ModelsForm, model_field, reward_field
from rankloop.accounts.models import Role
from rankloop.catalog import services as catalog
from rankloop.commands import key_values
from rankloop.errors import Refused
from rankloop.jobs.models import Job
from rankloop.pages import OptionsForm, posted, refusals_on
from training import evaluations, launching, lineage, rounds, selection, texts
from training.evaluating.options import TASKS, EvaluationOptions
from training.models import PretrainText, Round
from training.views import chosen_runs

PURPOSES = {
    "order": "Puts first the waiting training tasks that a reward model is least sure about.",
    "audit": "Sends to review the rankings that a reward model has not seen and is sure are wrong.",
    "judge": "A model ranks tasks. Its labels are marked, and stay out of exports and training.",
}
ASSISTANTS = {kind: (title, PURPOSES[kind]) for kind, (title, _) in selection.KINDS.items()}


class EvaluationForm(ModelsForm):
    models = model_field("Models", "Separated by spaces; each may be MODE:MODEL.", required=False)
    reward_model = reward_field("Scores their answers to the test split's prompts.")
    reference = model_field("KL from", "By default the first model.", required=False)
    field_order = ["models", "reward_model", "reference"]

    def __init__(self, request: ProjectRequest) -> None:
        super().__init__(request)
        self.fields["corpus"].help_text = "With one, each model is also measured closed-book."
        for task, (title, holds) in TASKS.items():
            self.fields[task] = forms.FileField(
                label=title, required=False, help_text=f"A file of {holds}.".replace("`", "")
            )


class AssistantForm(ModelsForm):
    corpus = None  # type: ignore[assignment]

    def __init__(self, request: ProjectRequest, kind: str) -> None:
        super().__init__(request)
        self.fields["model"] = model_field("Judge") if kind == "judge" else reward_field(required=True)
        self.initial.setdefault("model", next(iter(self.writers if kind == "judge" else self.rewards), ""))


class RoundForm(ModelsForm):
    corpus = None  # type: ignore[assignment]
    model = model_field("Base model", "SFT starts from it in every round.")
    upload = forms.FileField(label="Pretraining text", required=False)
    preset = forms.ChoiceField(choices=launching.PRESETS, initial="quick", widget=forms.RadioSelect)
    settings = forms.CharField(required=False, help_text="Such as seed=1 ppo.episodes=1024 generate.limit=50.")


@requires(Role.RESEARCHER)
def evaluation_list(request: ProjectRequest) -> HttpResponse:
    project, options = request.project, OptionsForm(EvaluationOptions, admin_to_post(request))
    form, text = EvaluationForm(request), None
    for run in chosen_runs(request, "run")[:1]:
        form.initial.update(lineage.to_compare(run))
        text = run.pretrain_text
        form.fields["text"].help_text += f" By default the held-out end of {text.name}." if text else ""
    if form.is_valid() and options.is_valid():
        given = form.cleaned_data
        files = {task: (given[task].name, given[task]) for task in TASKS if given[task]}
        with refusals_on(form):
            models = form.names("models"), given["reward_model"], given["reference"]
            asked = evaluations.Request(*models, given["corpus"], files, text, options.given())
            return redirect(
                "evaluation", project.slug, evaluations.start(project, asked, model_scopes(request.user)).pk
            )
    jobs = Job.objects.filter(scope=project.slug, kind="evaluate").order_by("-id")[:50]
    return render(request, "training/evaluations.html", {"form": form, "options": options, "jobs": jobs})


@requires(Role.RESEARCHER)
def evaluation(request: ProjectRequest, pk: int) -> HttpResponse:
    job = get_object_or_404(Job, pk=pk, scope=request.project.slug, kind="evaluate")
    context = {"job": job, "result": job.result, "rows": evaluations.table(job.result) if job.result else []}
    return render(request, "training/evaluation.html", context)


@requires(Role.ADMIN)
def assist(request: ProjectRequest, kind: str = "order") -> HttpResponse:
    if kind not in ASSISTANTS:
        raise Http404
    project, form = request.project, AssistantForm(request, kind)
    options = OptionsForm(selection.KINDS[kind][1], posted(request))
    if form.is_valid() and options.is_valid():
        with refusals_on(form):
            job = selection.start(
                project, kind, form.cleaned_data["model"], options.given(), model_scopes(request.user)
            )
            return redirect("job", project.slug, job.pk)
    context = {"form": form, "options": options, "kind": kind, "assistants": ASSISTANTS, "about": ASSISTANTS[kind]}
    return render(request, "training/assist.html", context)


@requires(Role.RESEARCHER)
def standing(request: ProjectRequest) -> HttpResponse:
    """The part of the project's home page that says where the loop stands."""
    last = rounds.latest(request.project)
    context = {"round": last, "steps": rounds.steps(last) if last else [], "loop": rounds.standing(request.project)}
    return render(request, "training/standing.html", context)


@requires(Role.ADMIN)
def new_round(request: ProjectRequest) -> HttpResponse:
    project, form, last = request.project, RoundForm(request), rounds.latest(request.project)
    text: Any = (
        last.policy.pretrain_text if last else PretrainText.objects.filter(project=project).order_by("id").last()
    )
    added = catalog.visible([]).filter(kind="policy", job=None).values_list("name", flat=True).first()
    form.initial.setdefault("model", last.base if last else added or catalog.DEFAULT_MODEL)
    form.fields["upload"].help_text = f"By default {text.name}." if text else "Without one, the round runs plain PPO."
    if form.is_valid():
        given = form.cleaned_data
        with refusals_on(form):
            text = texts.store(project, given["upload"].name, given["upload"]) if given["upload"] else text
            settings = key_values(given["settings"].split(), "A setting")
            asked = rounds.Request(given["model"], text, given["preset"], settings)
            rounds.start(project, asked, model_scopes(request.user))
            return redirect("overview", project.slug)
    return render(request, "training/round.html", {"form": form, "number": last.number + 1 if last else 1})


@require_POST
@requires(Role.ADMIN)
def resume_round(request: ProjectRequest, pk: int) -> HttpResponse:
    try:
        rounds.resume(get_object_or_404(Round, project=request.project, pk=pk))
    except Refused as error:
        messages.error(request, str(error))
    return redirect("overview", request.project.slug)
