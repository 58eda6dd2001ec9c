"""Which task a labeler gets, and for how long.

Rows are locked in one order everywhere: labeler, assignment, task. The queries of every lease are plain SQL,
since building them through the ORM took about as long as all the rest of the request.
"""

import random
import secrets
from collections import Counter
from datetime import datetime, timedelta

from django.core.exceptions import PermissionDenied
from django.db import connection, transaction
from django.db.models import F, Q
from django.utils import timezone

from labeling import labelers
from labeling.models import Assignment, Labeler, Project, Task
from labeling.models.prompts import ADMITTED
from labeling.models.tasks import FREE
from labeling.work import gold
from rankloop import sql
from rankloop.accounts.models import Role

State = Assignment.State
HEAD = 64  # free tasks at the front of the queue that are tried first
SPARE = 8
FREE_SQL = "project_id = %s AND kind = %s AND queued AND taken < wanted"  # FREE, in the terms of its index
PAUSED = "Your labeling in this project is paused; its admin can tell you more."


def lock_labeler(project: Project, name: str) -> Labeler:
    """One labeler's requests, from however many tabs, take turns."""
    query = "SELECT * FROM labeling_labeler l WHERE project_id = %s AND name = %s" + sql.locking("l")
    if not (labeler := sql.first(Labeler, query, project.pk, name)):
        labelers.ensure(project, [name])
        return lock_labeler(project, name)
    return labeler


def deadline(project: Project) -> datetime:
    return timezone.now() + timedelta(minutes=project.lease_minutes)


def count(task: int, taken: int, done: int = 0) -> None:
    sql.execute("UPDATE labeling_task SET taken = taken + %s, done = done + %s WHERE id = %s", taken, done, task)


def expire() -> None:
    """Give back the tasks of labelers who walked away."""
    now = timezone.now()
    stored_now = connection.ops.adapt_datetimefield_value(now)
    if sql.execute("SELECT 1 FROM labeling_assignment WHERE expires_at < %s LIMIT 1", stored_now):
        with transaction.atomic():
            overdue = Assignment.objects.filter(expires_at__lt=now).select_for_update(skip_locked=True, no_key=True)
            leases = dict(overdue.values_list("id", "task"))
            Assignment.objects.filter(pk__in=leases).update(state=State.EXPIRED, expires_at=None)
            for task, number in sorted(Counter(leases.values()).items()):
                count(task, -number)


def end_all(project: Project, name: str) -> None:
    """Give back the tasks of someone who has left the project."""
    theirs = Assignment.objects.filter(labeler__project=project, labeler__name=name)
    theirs.filter(state=State.LEASED).update(expires_at=timezone.now() - timedelta(seconds=1))
    expire()


def hold(assignment: Assignment, project: Project) -> bool:
    """Renew a lease, or take an expired one up again if its task is still free."""
    row = Assignment.objects.filter(pk=assignment.pk)
    if row.filter(state=State.LEASED).update(expires_at=deadline(project)):
        return True
    available = Task.objects.filter(FREE | Q(gold__isnull=False), pk=assignment.task_id)
    if not row.filter(state=State.EXPIRED).exists() or not available.update(taken=F("taken") + 1):
        return False
    row.update(state=State.LEASED, expires_at=deadline(project))
    return True


def _unfinished(labeler: Labeler, kind: str, behind: int) -> list[Assignment]:
    """The labeler's leases, and their expired ones whose tasks are still free."""
    query = """
        SELECT a.* FROM labeling_assignment a JOIN labeling_task t ON t.id = a.task_id
        WHERE a.labeler_id = %s AND a.state IN ('leased', 'expired') AND a.id <> %s AND t.kind = %s
          AND (t.gold IS NOT NULL OR (t.queued AND (a.state = 'leased' OR t.taken < t.wanted)))"""
    return sorted(Assignment.objects.raw(query, [labeler.pk, behind, kind]), key=lambda assignment: assignment.pk)


def _free_task(project: Project, labeler: Labeler, kind: str) -> Task | None:
    def first_unseen(among: str, *parameters: object, order: str = "id") -> Task | None:
        query = f"""
            SELECT * FROM labeling_task t WHERE {among}
              AND NOT EXISTS (SELECT 1 FROM labeling_assignment WHERE task_id = t.id AND labeler_id = %s)
            ORDER BY {order} LIMIT 1"""
        return sql.first(Task, query + sql.locking("t", skip=True), *parameters, labeler.pk)

    if task := first_unseen(f"{FREE_SQL} AND priority IS NOT NULL", project.pk, kind, order="priority, id"):
        return task
    head = f"queued AND taken < wanted AND id IN (SELECT id FROM labeling_task WHERE {FREE_SQL} ORDER BY id LIMIT %s)"
    if task := first_unseen(head, project.pk, kind, HEAD):
        return task
    # With several labelers per task, a fast one has seen a long stretch of the free tasks: go on from their last.
    last = labeler.assignments.filter(state=State.DONE).order_by("-id").values_list("task", flat=True).first()
    beyond = f"{FREE_SQL} AND id > %s"
    return first_unseen(beyond, project.pk, kind, last or 0) or first_unseen(beyond, project.pk, kind, 0)


def _new_writing_task(project: Project) -> Task | None:
    waiting = project.prompts.filter(ADMITTED, unanswered=True)
    if prompt := waiting.select_for_update(skip_locked=True, no_key=True).order_by("id").first():
        prompt.unanswered = False
        prompt.save(update_fields=["unanswered"])
        return project.tasks.create(prompt=prompt, kind=Task.Kind.WRITE)
    return None


def _can_spare(project: Project, kind: str) -> bool:
    """A task is loaded ahead only while there are enough that nobody else goes without."""
    [(working,)] = sql.execute("SELECT COUNT(*) FROM labeling_assignment WHERE expires_at IS NOT NULL")
    query = f"SELECT 1 FROM labeling_task WHERE {FREE_SQL} ORDER BY id LIMIT 1 OFFSET %s"
    return bool(sql.execute(query, project.pk, kind, working + SPARE))


def lease(project: Project, name: str, role: int, kind: str = Task.Kind.RANK, behind: int = 0) -> Assignment | None:
    """The labeler's unfinished assignment, else a new one. With `behind`, the one to follow that assignment."""
    expire()
    with transaction.atomic():
        labeler = lock_labeler(project, name)
        if labeler.paused or labeler.excluded:
            raise PermissionDenied(PAUSED)
        for assignment in _unfinished(labeler, kind, behind):
            if hold(assignment, project):
                return assignment
        tested = kind == Task.Kind.RANK and role == Role.LABELER and project.gold_tasks > 0
        if behind and ((tested and gold.qualifying(project, labeler)) or not _can_spare(project, kind)):
            return None
        task = _free_task(project, labeler, kind)
        if kind == Task.Kind.WRITE:
            task = (task or _new_writing_task(project)) if project.collect_demonstrations else None
        if not task:
            return None  # and no gold either: in an empty queue it would stand out
        task = (tested and gold.due_task(project, labeler)) or task
        count(task.pk, taken=1)
        order = random.sample(range(len(task.candidate_ids)), len(task.candidate_ids))
        shown = [[f"c{place}{secrets.token_hex(4)}", index] for place, index in enumerate(order)]
        return Assignment.objects.create(task=task, labeler=labeler, shown=shown, expires_at=deadline(project))
