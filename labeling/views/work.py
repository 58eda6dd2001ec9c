"""The labeling pages, and the requests that their script makes (static/js/work.js)."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import orjson
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpResponse
from django.shortcuts import render
from django.views.decorators.csrf import ensure_csrf_cookie
from django.views.decorators.http import require_POST

from labeling import projects
from labeling.access import ProjectRequest, View, requires
from labeling.formats.records import content_id
from labeling.forms import PageForm
from labeling.models import Assignment, Project, Status, Task
from labeling.questions import STUDY_QUESTIONS
from labeling.work import checking, history, leases, prompts, showing, submitting
from rankloop.accounts.models import Role
from rankloop.api import read_object
from rankloop.errors import Refused
from rankloop.jobs.models import ACTIVE, Job
from rankloop.pages import done
from rankloop.sql import MAX_ID
from rankloop.templatetags.display import markdown, order
from rankloop.text.clean import clean_text

Data = dict[str, Any]


def _rules(project: Project) -> str:
    """Changes when the page around the task is out of date."""
    return content_id(project.questions, project.guidelines_version)


def _task(project: Project, assignment: Assignment) -> Data:
    task = showing.shown(assignment)
    for turn in task["prompt"]:
        turn["html"] = markdown(turn["content"])
    # By the prompt's list: marking what a candidate was not shown would tell the generators apart.
    sources = [each["number"] for each in task["evidence"]] or None
    for candidate in task["candidates"]:
        candidate["html"] = markdown(candidate["text"], sources)
    if assignment.task.kind == Task.Kind.WRITE:
        task["best"] = showing.best_candidate(assignment.task)
    key = f"{assignment.pk}-{assignment.created_at.timestamp()}"
    if assignment.task.study:
        task["asks"] = "study" if assignment.task.study.criteria else "none"
    return task | {"key": key, "draft": assignment.draft, "rules": _rules(project)}


def _page(request: ProjectRequest, kind: str, task: Data | None = None) -> HttpResponse:
    project = request.project
    context = {
        "kind": kind,
        "correcting": task,
        "rules": _rules(project),
        "guidelines": projects.guidelines(project),
        "pace": history.pace(project, request.user.username),
        "questions": project.questions,
        "question_sets": {
            name: [q | {"values": range(1, q["scale"] + 1)} for q in own]
            for name, own in (("project", project.questions), ("study", STUDY_QUESTIONS))
        },
    }
    return render(request, f"labeling/{kind}.html", context)


@ensure_csrf_cookie
@requires(Role.LABELER)
def work(request: ProjectRequest, kind: str) -> HttpResponse:
    return _page(request, kind)


@ensure_csrf_cookie
@requires(Role.LABELER)
def correct(request: ProjectRequest, assignment: int) -> HttpResponse:
    found = showing.own(request.project, request.user.username, assignment)
    return _page(request, found.task.kind, _task(request.project, found))


@requires(Role.LABELER)
def own_history(request: ProjectRequest) -> HttpResponse:
    project, name = request.project, request.user.username
    page = history.submitted(project, name, PageForm(request.GET).given().get("before"))
    for assignment in page.rows:
        current = [ranking for ranking in assignment.ranking_set.all() if ranking.status == Status.CURRENT]
        assignment.order = order([current[0].ranks[index] for _, index in assignment.shown]) if current else ""
    return render(request, "labeling/history.html", {"page": page, "pace": history.pace(project, name)})


@requires(Role.LABELER)
def new_prompt(request: ProjectRequest) -> HttpResponse:
    text, error = clean_text(request.POST.get("prompt", "")), ""
    if request.method == "POST":
        try:
            prompt = prompts.write_prompt(request.project, request.user.username, {"prompt": text})
            held = f", but held back ({prompt.get_held_back_display()})" if prompt.held_back else ""
            return done(request, f"Your prompt is saved{held}.", "new_prompt", request.project.slug)
        except Refused as refusal:
            error = str(refusal)
    return render(request, "labeling/new_prompt.html", {"text": text, "error": error})


def called_by_script(view: Callable[..., Data]) -> View:
    """JSON in and out. A refusal is {"detail": ...}, which the script tells from an outage."""

    @require_POST
    @requires(Role.LABELER)
    @wraps(view)
    def call(request: ProjectRequest, **arguments: Any) -> HttpResponse:
        try:
            answer, status = view(request, read_object(request.body), **arguments), 200
        except (Refused, PermissionDenied, Http404) as error:
            answer, status = {"detail": str(error)}, {Refused: 400, PermissionDenied: 403, Http404: 404}[type(error)]
        return HttpResponse(orjson.dumps(answer), content_type="application/json", status=status)

    return call


def _following(request: ProjectRequest, data: Data) -> Data:
    """The task that the script asks for under `next`, so that a submit and the next task are one request."""
    project, wanted = request.project, data.get("next")
    if not isinstance(wanted, dict) or wanted.get("kind") not in Task.Kind.values:
        return {}
    behind = wanted.get("behind")
    behind = behind if type(behind) is int and 0 < behind <= MAX_ID else 0
    try:
        assignment = leases.lease(project, request.user.username, request.role, wanted["kind"], behind)
    except PermissionDenied as error:
        return {"task": None, "paused": str(error)}
    if assignment:
        return {"task": _task(project, assignment)}
    # Counts only: a job's title and message name models.
    coming = Job.objects.filter(scope=project.slug, kind="generate", state__in=ACTIVE).order_by("-state", "id")
    return {"task": None, "coming": coming.values("state", "done", "total").first()}


@called_by_script
def next_task(request: ProjectRequest, data: Data) -> Data:
    return _following(request, data)


@called_by_script
def submit(request: ProjectRequest, data: Data, assignment: int) -> Data:
    if "text" in data:
        submitting.submit_demonstration(request.project, request.user.username, assignment, data)
    else:
        submitting.submit_ranking(request.project, request.user.username, request.role, assignment, data)
    return _following(request, data)


@called_by_script
def skip(request: ProjectRequest, data: Data, assignment: int) -> Data:
    submitting.skip(request.project, request.user.username, assignment, data)
    return _following(request, data)


@called_by_script
def draft(request: ProjectRequest, data: Data, assignment: int) -> Data:
    return {"held": submitting.save_draft(request.project, request.user.username, assignment, data.get("draft"))}


@called_by_script
def undo(request: ProjectRequest, data: Data, assignment: int) -> Data:
    return {"task": _task(request.project, submitting.undo(request.project, request.user.username, assignment))}


@called_by_script
def preview(request: ProjectRequest, data: Data) -> Data:
    return {"html": markdown(checking.text(data, "text", checking.MAX_TEXT))}
