from django.contrib.auth.decorators import login_required
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from labeling import figures, projects
from labeling.access import ProjectRequest, projects_of, requires
from labeling.forms import (
    QUESTION_PRESETS,
    NewProjectForm,
)
from rankloop.accounts.models import Role
from rankloop.accounts.views import signed_in
from rankloop.jobs.models import ACTIVE, Job
from rankloop.pages import posted, refusals_on


@login_required
def home(request: HttpRequest) -> HttpResponse:
    own = list(projects_of(signed_in(request))[:2])
    return redirect("overview", own[0].slug) if len(own) == 1 else redirect("projects")


@login_required
def project_list(request: HttpRequest) -> HttpResponse:
    rows = [(project, Role(project.role).label) for project in projects_of(signed_in(request)).order_by("name")]
    return render(request, "labeling/projects.html", {"projects": rows})


@login_required
def new_project(request: HttpRequest) -> HttpResponse:
    if not signed_in(request).is_site_admin:
        raise PermissionDenied("Only an admin of the whole site can create a project.")
    form = NewProjectForm(posted(request))
    if form.is_valid():
        fields = dict(form.cleaned_data)
        questions = QUESTION_PRESETS[fields.pop("preset")]()
        with refusals_on(form):
            return redirect("overview", projects.create(**fields, questions=questions).slug)
    return render(request, "labeling/new_project.html", {"form": form})


@requires(Role.LABELER)
def overview(request: ProjectRequest) -> HttpResponse:
    project = request.project
    if request.role == Role.LABELER:
        return redirect("rank", project.slug)
    jobs = Job.objects.filter(scope=project.slug)
    active = set(jobs.filter(state__in=ACTIVE).values_list("kind", "state"))
    context = {
        "summary": figures.get(project, "summary"),
        # Not those that wait for another, or a round would fill the list with what the page shows already.
        "jobs": jobs.exclude(after__state__in=ACTIVE).order_by("-id")[:6],
        "active": active,
        "generating": {state for kind, state in active if kind == "generate"},
    }
    return render(request, "labeling/overview.html", context)
