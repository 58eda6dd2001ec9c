"""What a labeler does with an assignment. Each function is one transaction, and safe to send twice."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import orjson
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.http import Http404

from labeling import review
from labeling.comparisons import store_comparisons
from labeling.disagreement import review_disagreements
from labeling.models import Assignment, Demonstration, Project, Ranking, Status, Task
from labeling.work import checking, gold, leases, showing
from rankloop.accounts.models import Role
from rankloop.errors import Refused
from rankloop.ranks import dense

State = Assignment.State
MAX_DRAFT_BYTES = 1_000_000


@contextmanager
def _own(project: Project, name: str, pk: int, kind: str = "") -> Iterator[Assignment]:
    with transaction.atomic():
        labeler = leases.lock_labeler(project, name)
        own = labeler.assignments.select_for_update(of=["self"], no_key=True).select_related("task")
        assignment = own.filter(pk=pk).first()
        if not assignment or (kind and assignment.task.kind != kind):
            raise Http404("There is no such assignment.")
        yield assignment


def _move(assignment: Assignment, state: Assignment.State, **fields: Any) -> None:
    """Change an assignment's state, and its task's counters with it."""
    taken = (state in (State.LEASED, State.DONE)) - (assignment.state in (State.LEASED, State.DONE))
    done = (state == State.DONE) - (assignment.state == State.DONE)
    Assignment.objects.filter(pk=assignment.pk).update(**{"state": state, "expires_at": None, "draft": None} | fields)
    if taken or done:
        leases.count(assignment.task_id, taken, done)


def _check_open(assignment: Assignment) -> None:
    if assignment.state == State.REJECTED:
        raise Refused("An admin has reviewed this work, so it can no longer be changed.")
    if assignment.state in (State.DONE, State.EXCLUDED) and (assignment.labeler.paused or assignment.labeler.excluded):
        raise PermissionDenied(leases.PAUSED)


def _accept(project: Project, assignment: Assignment, data: dict[str, Any]) -> dict[str, Any]:
    """Work is kept even after its lease ran out or its labeler was paused. Returns the fields that all labels have."""
    _check_open(assignment)
    seconds = checking.seconds(assignment, data)
    _move(assignment, State.EXCLUDED if assignment.labeler.excluded else State.DONE)
    version = project.guidelines_version or None
    return {"assignment": assignment, "labeler": assignment.labeler, "seconds": seconds, "guidelines_version": version}


def _labelled(assignment: Assignment) -> bool:
    return assignment.state in (State.DONE, State.EXCLUDED)


def submit_ranking(project: Project, name: str, role: int, pk: int, data: dict[str, Any]) -> tuple[Ranking, bool]:
    """Store a ranking and its comparisons, unless it repeats the current one. Returns it and whether it is new."""
    with _own(project, name, pk, Task.Kind.RANK) as assignment:
        task = assignment.task
        fields = checking.ranking(assignment, data, showing.questions(project, task))
        if current := _labelled(assignment) and assignment.ranking_set.filter(status=Status.CURRENT).first():
            # A correction changes what it names, and keeps the rest.
            fields |= {each: getattr(current, each) for each in fields if each not in data}
            rest_same = all(fields[each] == getattr(current, each) for each in fields if each != "ranks")
            if rest_same and dense(fields["ranks"]) == dense(current.ranks):
                return current, False
            Ranking.objects.filter(pk=current.pk).update(status=Status.SUPERSEDED)
        shown = [index for _, index in assignment.shown]
        common = _accept(project, assignment, data)
        ranking = Ranking.objects.create(project=project, task=task, shown=shown, **common, **fields)
        store_comparisons([(ranking.pk, task.candidate_ids, ranking.ranks)])
        if task.gold and role == Role.LABELER:
            gold.judge(project, assignment.labeler)
        elif task.wanted > 1 or task.taken > 1 or assignment.state != State.LEASED:
            review_disagreements([task.pk])
        return ranking, True


def submit_demonstration(project: Project, name: str, pk: int, data: dict[str, Any]) -> tuple[Demonstration, bool]:
    with _own(project, name, pk, Task.Kind.WRITE) as assignment:
        text = checking.text(data, "text", checking.MAX_TEXT, required=True)
        current = assignment.demonstration_set.filter(status=Status.CURRENT)
        if same := current.filter(text=text).first():
            return same, False
        current.update(status=Status.SUPERSEDED)
        common = _accept(project, assignment, data)
        return Demonstration.objects.create(prompt_id=assignment.task.prompt_id, text=text, **common), True


def save_draft(project: Project, name: str, pk: int, draft: Any) -> bool:
    """Keep the draft, if one is given, and renew the lease. Returns whether the task is still theirs."""
    if draft is not None and (not isinstance(draft, dict) or len(orjson.dumps(draft)) > MAX_DRAFT_BYTES):
        raise Refused(f"A draft must be an object of at most {MAX_DRAFT_BYTES:,} bytes.")
    with _own(project, name, pk) as assignment:
        if draft is not None and assignment.state in (State.LEASED, State.EXPIRED):
            Assignment.objects.filter(pk=pk).update(draft=draft)
        return not (assignment.labeler.paused or assignment.labeler.excluded) and leases.hold(assignment, project)


def skip(project: Project, name: str, pk: int, data: dict[str, Any]) -> None:
    """Leave the task to others. With `report`, its prompt also leaves the queue until an admin has looked."""
    reason = checking.text(data, "reason", checking.MAX_COMMENT, required=True)
    with _own(project, name, pk) as assignment:
        if assignment.state in (State.LEASED, State.EXPIRED):
            _move(assignment, State.SKIPPED, skip_reason=reason)
            if assignment.task.gold:
                gold.judge(project, assignment.labeler)
            if data.get("report"):
                review.report(assignment.task.prompt_id, assignment.labeler, reason)


def undo(project: Project, name: str, pk: int) -> Assignment:
    """Take a submit back: the label is superseded, and the task is the labeler's again with that label as its draft."""
    with _own(project, name, pk) as assignment:
        _check_open(assignment)
        if assignment.state == State.DONE:
            draft = showing.as_draft(assignment)
            for labels in (assignment.ranking_set, assignment.demonstration_set):
                labels.filter(status=Status.CURRENT).update(status=Status.SUPERSEDED)
            _move(assignment, State.LEASED, draft=draft, expires_at=leases.deadline(project))
            review_disagreements([assignment.task_id])
            assignment.refresh_from_db()
        return assignment
