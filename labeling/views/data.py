"""Import, generate and export."""

from itertools import chain
from typing import Any

from django.http import FileResponse, Http404, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_safe

from labeling import generation
from labeling.access import ProjectRequest, model_scopes, requires
from labeling.exporting.asking import ExportForm
from labeling.exporting.export import Export
from labeling.forms import ImportForm, UploadForm
from labeling.importing import files
from labeling.importing import job as importing
from labeling.importing.files import Options
from labeling.model_forms import GenerateForm
from rankloop import uploads
from rankloop.accounts.models import Role
from rankloop.errors import Refused
from rankloop.jobs.models import Job
from rankloop.pages import OptionsForm, posted, refusals_on
from retrieval.generators.options import GenerationOptions


@requires(Role.RESEARCHER)
def upload(request: ProjectRequest) -> HttpResponse:
    project, form = request.project, UploadForm(posted(request), request.FILES or None)
    if form.is_valid():
        file, dataset = form.cleaned_data["file"], form.cleaned_data["dataset"]
        with refusals_on(form):
            if bool(file) == bool(dataset):
                raise Refused("Choose a file or name a data set, one of the two.")
            if file:
                return redirect("preview", project.slug, uploads.stage(project.slug, [(file.name, file)]))
            return redirect("job", project.slug, importing.start(project, Options(), dataset=dataset).pk)
    return render(request, "labeling/import.html", {"form": form})


@requires(Role.RESEARCHER)
def preview(request: ProjectRequest, key: str) -> HttpResponse:
    """Each change to the form shows the first rows again; a POST imports."""
    project, form = request.project, ImportForm(posted(request) or request.GET)
    context: dict[str, Any] = {"form": form}
    with refusals_on(form):
        options = form.options()
        if request.method == "POST":
            return redirect("job", project.slug, importing.start(project, options, upload=key).pk)
        context["file"] = uploads.staged(project.slug, key)[0]
        context |= files.preview(context["file"], options)
    form.offer(context.get("columns", []))
    return render(request, "labeling/preview.html", context)


def rejected_file(job: Job) -> FileResponse:
    if not (path := importing.report(job)):
        raise Http404("This job has no report of rejected rows.")
    return FileResponse(path.open("rb"), as_attachment=True, content_type="application/jsonl")


@require_safe
@requires(Role.RESEARCHER)
def rejected_rows(request: ProjectRequest, job: int) -> FileResponse:
    return rejected_file(get_object_or_404(Job, pk=job, scope=request.project.slug))


@requires(Role.ADMIN)
def generate(request: ProjectRequest) -> HttpResponse:
    project, form, options = request.project, GenerateForm(request), OptionsForm(GenerationOptions, posted(request))
    if form.is_valid() and options.is_valid():
        with refusals_on(form):
            given, scopes = form.cleaned_data, model_scopes(request.user)
            names = [*given["models"], *form.names("others")]
            job = generation.start(project, names, given["k"], options.given(), scopes, given["corpus"])
            return redirect("job", project.slug, job.pk)
    return render(request, "labeling/generate.html", {"form": form, "options": options})


def download(export: Export) -> StreamingHttpResponse:
    """The first block is made at once, so that a refusal comes before the download starts."""
    blocks = iter(export)
    headers = {"Content-Disposition": content_disposition_header(as_attachment=True, filename=export.file_name)}
    return StreamingHttpResponse(chain([next(blocks, b"")], blocks), content_type=export.media_type, headers=headers)


@require_safe
@requires(Role.RESEARCHER)
def export(request: ProjectRequest) -> HttpResponseBase:
    asked = "format" in request.GET
    form = ExportForm(request.GET if asked else None, initial={"snapshot": request.GET.get("snapshot", "")})
    if asked and form.is_valid():
        with refusals_on(form):
            return download(form.export(request.project, is_admin=request.role >= Role.ADMIN))
    if request.role < Role.ADMIN:
        del form.fields["names"]
    return render(request, "labeling/export.html", {"form": form})
