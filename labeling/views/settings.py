"""The pages under a project's Settings tab, but for its people and its audit log."""

from typing import Any

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from labeling import erasure, figures, projects, webhooks
from labeling.access import ProjectRequest, requires
from labeling.forms import (
    QUESTION_PRESETS,
    EraseForm,
    GuidelinesForm,
    QuestionFormSet,
    SettingsForm,
    WebhookForm,
)
from labeling.models import Project
from rankloop.accounts.models import Role
from rankloop.pages import done, posted, refusals_on


@requires(Role.ADMIN)
def general(request: ProjectRequest) -> HttpResponse:
    form = SettingsForm(posted(request), instance=Project.objects.get(pk=request.project.pk))
    if form.is_valid():
        with refusals_on(form):
            projects.change(request.project, **form.cleaned_data)
            figures.expire(request.project)
            return done(request, "The settings are saved.", "settings", request.project.slug)
    return render(request, "labeling/settings.html", {"form": form})


@requires(Role.ADMIN)
def questions(request: ProjectRequest) -> HttpResponse:
    project = request.project
    preset = QUESTION_PRESETS.get(request.POST.get("preset", ""))
    formset: Any = QuestionFormSet(posted(request), initial=project.questions)
    if preset or formset.is_valid():
        projects.change(project, questions=preset() if preset else formset.questions())
        return done(request, "The questions are saved.", "questions", project.slug)
    return render(request, "labeling/questions.html", {"formset": formset})


@requires(Role.ADMIN)
def guidelines(request: ProjectRequest) -> HttpResponse:
    project = request.project
    versions = list(project.guidelines.order_by("-version")[:20])
    form = GuidelinesForm(posted(request), initial={"text": versions[0].text if versions else ""})
    if form.is_valid():
        projects.set_guidelines(project, form.cleaned_data["text"].replace("\r\n", "\n"))
        return done(request, f"The guidelines are at version {project.guidelines_version}.", "guidelines", project.slug)
    return render(request, "labeling/guidelines.html", {"form": form, "versions": versions})


@requires(Role.ADMIN)
def erase(request: ProjectRequest) -> HttpResponse:
    """First shows how much a user ID has; the second form erases it."""
    project, form = request.project, EraseForm(posted(request) or request.GET or None)
    context: dict[str, Any] = {"form": form}
    if form.is_valid():
        user_id = form.cleaned_data["user_id"]
        with refusals_on(form):
            if request.method == "POST":
                return redirect("job", project.slug, erasure.start(project, user_id).pk)
        context |= {"user_id": user_id, "count": project.prompts.filter(user_id=user_id).count()}
    return render(request, "labeling/erase.html", context)


@never_cache
@requires(Role.ADMIN)
def webhook_list(request: ProjectRequest) -> HttpResponse:
    form, new = WebhookForm(posted(request)), None
    if form.is_valid():
        with refusals_on(form):
            new = webhooks.add(request.project, form.cleaned_data["url"], request.user)
    context = {"form": form, "new": new, "webhooks": request.project.webhooks.order_by("id")}
    return render(request, "labeling/webhooks.html", context)


@require_POST
@requires(Role.ADMIN)
def delete_webhook(request: ProjectRequest, pk: int) -> HttpResponse:
    get_object_or_404(request.project.webhooks, pk=pk).delete()
    return done(request, "The webhook is deleted.", "webhooks", request.project.slug)
