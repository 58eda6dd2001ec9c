from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from labeling import snapshots
from labeling.access import ProjectRequest, requires
from labeling.forms import SnapshotForm
from rankloop.accounts.models import Role
from rankloop.pages import posted, refusals_on, refusals_shown
from rankloop.text.clean import clean_text


@requires(Role.RESEARCHER)
def snapshot_list(request: ProjectRequest) -> HttpResponse:
    project, form = request.project, SnapshotForm(posted(request))
    if form.is_valid():
        with refusals_on(form):
            return redirect("snapshot", project.slug, snapshots.take(project, **form.cleaned_data).pk)
    found = project.snapshots.select_related("job").order_by("-id")
    return render(request, "labeling/snapshots.html", {"form": form, "snapshots": found})


@requires(Role.RESEARCHER)
def snapshot(request: ProjectRequest, pk: int) -> HttpResponse:
    project, changes = request.project, None
    found = get_object_or_404(project.snapshots.select_related("job"), pk=pk)
    if other := clean_text(request.GET.get("since", "")):
        with refusals_shown(request):
            changes = snapshots.diff(snapshots.find(project, other), snapshots.find(project, found.name))
    others = project.snapshots.filter(discarded=False).exclude(sha256="").exclude(pk=pk).order_by("-id")
    context = {"snapshot": found, "job": found.job, "card": found.card, "others": others, "diff": changes}
    return render(request, "labeling/snapshot.html", context)


@require_POST
@requires(Role.ADMIN)
def discard(request: ProjectRequest, pk: int) -> HttpResponse:
    with refusals_shown(request):
        snapshots.discard(get_object_or_404(request.project.snapshots, pk=pk))
    return redirect("snapshot", request.project.slug, pk)
