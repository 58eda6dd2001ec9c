from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_POST

from labeling import browsing
from labeling.access import ProjectRequest, check_may_control, requires
from labeling.forms import PageForm
from rankloop.accounts.models import Role
from rankloop.jobs import services
from rankloop.jobs.models import Job
from rankloop.pages import back, refusals_shown


@requires(Role.RESEARCHER)
def job_list(request: ProjectRequest) -> HttpResponse:
    jobs = Job.objects.filter(scope=request.project.slug)
    page = browsing.page(jobs, jobs, PageForm(request.GET).given().get("before"))
    return render(request, "labeling/jobs.html", {"page": page, "jobs": page.rows})


@requires(Role.RESEARCHER)
def job(request: ProjectRequest, job: int) -> HttpResponse:
    found = get_object_or_404(Job, pk=job, scope=request.project.slug)
    return render(
        request, "labeling/job.html", {"job": found, "study": request.project.studies.filter(job=job).first()}
    )


@require_POST
@requires(Role.RESEARCHER)
def control(request: ProjectRequest, job: int, action: str) -> HttpResponse:
    found = get_object_or_404(Job, pk=job, scope=request.project.slug)
    check_may_control(found, request.role)
    with refusals_shown(request):
        (services.cancel if action == "cancel" else services.resume)(found)
    return back(request, "job", request.project.slug, job)
