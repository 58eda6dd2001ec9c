"""Import, generate and export."""

from django.http import FileResponse, Http404, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.http import content_disposition_header

from labeling import generation
from labeling.access import ProjectRequest, model_scopes, requires
from labeling.exporting.export import Export
from labeling.forms import ExportForm, GenerateForm, ImportForm
from labeling.importing import job as importing
from labeling.importing.files import Options
from rankloop.accounts.models import Role
from rankloop.catalog import services as catalog
from rankloop.catalog.models import Kind
from rankloop.jobs.models import Job
from rankloop.ml.options import GenerationOptions
from rankloop.pages import OptionsForm, posted, refusals_on


@requires(Role.RESEARCHER)
def upload(request: ProjectRequest) -> HttpResponse:
    form = ImportForm(posted(request), request.FILES or None)
    if form.is_valid():
        given = form.cleaned_data
        with refusals_on(form):
            options = Options(given["split"], given["strict"], encoding=given["encoding"])
            job = importing.start(request.project, [(given["file"].name, given["file"])], options)
            return redirect("job", request.project.slug, job.pk)
    return render(request, "labeling/import.html", {"form": form})


@requires(Role.RESEARCHER)
def rejected_rows(request: ProjectRequest, job: int) -> FileResponse:
    path = importing.report_path(get_object_or_404(Job, pk=job, scope=request.project.slug, kind="import"))
    if not path.exists():
        raise Http404
    return FileResponse(path.open("rb"), as_attachment=True, content_type="application/jsonl")


@requires(Role.ADMIN)
def generate(request: ProjectRequest) -> HttpResponse:
    project, scopes = request.project, model_scopes(request.user)
    offered = [*catalog.visible(scopes).filter(kind=Kind.POLICY, ready=True).values_list("name", flat=True)]
    form = GenerateForm(posted(request), [*offered, catalog.DEFAULT_MODEL], project.k)
    if request.GET.get("model") in offered:
        form.initial["models"] = [request.GET["model"]]
    options = OptionsForm(GenerationOptions, posted(request))
    if form.is_valid() and options.is_valid():
        with refusals_on(form):
            job = generation.start(project, form.names(), form.cleaned_data["k"], options.given(), scopes)
            return redirect("job", project.slug, job.pk)
    return render(request, "labeling/generate.html", {"form": form, "options": options})


def download(export: Export) -> StreamingHttpResponse:
    disposition = content_disposition_header(as_attachment=True, filename=export.file_name)
    return StreamingHttpResponse(export, content_type="application/jsonl", headers={"Content-Disposition": disposition})


@requires(Role.RESEARCHER)
def export(request: ProjectRequest) -> HttpResponseBase:
    form = ExportForm(request.GET or None)
    if form.is_valid():
        given = form.cleaned_data
        with refusals_on(form):
            return download(Export(request.project, given["format"], given["split"], given["all"]))
    return render(request, "labeling/export.html", {"form": form})
