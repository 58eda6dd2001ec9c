from django import forms
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from labeling.access import ProjectRequest, admin_to_post, model_scopes, requires
from labeling.model_forms import MODES, ModelsForm, model_field, reward_field
from rankloop.accounts.models import Role
from rankloop.jobs.models import Job
from rankloop.pages import OptionsForm, refusals_on
from training import evaluations, lineage
from training.evaluating.options import TASKS, EvaluationOptions
from training.views.runs import chosen_runs


class EvaluationForm(ModelsForm):
    models = model_field("Models", f"Separated by spaces. {MODES}", required=False)
    reward_model = reward_field("Scores their answers to the test split's prompts.")
    reference = model_field("KL from", "By default the first model.", required=False)
    field_order = ["models", "reward_model", "reference"]

    def __init__(self, request: ProjectRequest) -> None:
        super().__init__(request)
        self.fields["corpus"].help_text = "With one, each model is also measured closed-book."
        for task, (title, holds) in TASKS.items():
            self.fields[task] = forms.FileField(label=title, required=False, help_text=f"A file of {holds}.")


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
