"""Which task a labeler gets, and for how long.

Rows are locked in one order everywhere: labeler, assignment, task.
"""

import random
import secrets
from collections import Counter
from datetime import datetime, timedelta

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils import timezone

from labeling import labelers
from labeling.models import Assignment, Labeler, Project, Task
from labeling.models.tasks import FREE
from labeling.work import gold
from rankloop.accounts.models import Role

State = Assignment.State
HEAD = 64  # free tasks at the front of the queue that are tried first
PAUSED = "Your labeling in this project is paused; its admin can tell you more."


def lock_labeler(project: Project, name: str) -> Labeler:
    """One labeler's requests, from however many tabs, take turns."""
    own = Labeler.objects.select_for_update(no_key=True).filter(project=project, name=name)
    return own.first() or own.get(pk=labelers.ensure(project, [name])[0].pk)


def deadline(project: Project) -> datetime:
    return timezone.now() + timedelta(minutes=project.lease_minutes)


def expire() -> None:
    """Give back the tasks of labelers who walked away."""
    overdue = Assignment.objects.filter(expires_at__lt=timezone.now())
    if overdue.exists():
        with transaction.atomic():
            leases = dict(overdue.select_for_update(skip_locked=True).values_list("id", "task"))
            Assignment.objects.filter(pk__in=leases).update(state=State.EXPIRED, expires_at=None)
            for task, count in sorted(Counter(leases.values()).items()):
                Task.objects.filter(pk=task).update(taken=F("taken") - count)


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


def _unfinished(labeler: Labeler, kind: str) -> QuerySet[Assignment]:
    available = Q(task__queued=True) & (Q(state=State.LEASED) | Q(task__taken__lt=F("task__wanted")))
    own = labeler.assignments.filter(state__in=[State.LEASED, State.EXPIRED], task__kind=kind)
    return own.filter(available | Q(task__gold__isnull=False)).select_related("task").order_by("id")


def _free_task(project: Project, labeler: Labeler, kind: str) -> Task | None:
    free = project.tasks.filter(FREE, kind=kind).order_by("id")
    seen = Assignment.objects.filter(task=OuterRef("pk"), labeler=labeler)
    unseen = free.filter(~Exists(seen)).select_for_update(skip_locked=True, no_key=True)
    if (
        task := Task.objects.filter(FREE, ~Exists(seen), pk__in=free.values("id")[:HEAD])
        .select_for_update(skip_locked=True, no_key=True)
        .first()
    ):
        return task
    # With several labelers per task, a fast one has seen a long stretch of the free tasks: go on from their last.
    last = labeler.assignments.filter(state=State.DONE).order_by("-id").values_list("task", flat=True).first()
    return unseen.filter(id__gt=last or 0).first() or unseen.first()


def _new_writing_task(project: Project) -> Task | None:
    waiting = project.prompts.filter(unanswered=True, held_back="", report="")
    if prompt := waiting.select_for_update(skip_locked=True, no_key=True).order_by("id").first():
        prompt.unanswered = False
        prompt.save(update_fields=["unanswered"])
        return project.tasks.create(prompt=prompt, kind=Task.Kind.WRITE)
    return None


def _can_spare(project: Project, kind: str) -> bool:
    """A task is loaded ahead only while there are enough that nobody else goes without."""
    working = Assignment.objects.filter(expires_at__isnull=False).count() + 8
    return project.tasks.filter(FREE, kind=kind).order_by("id")[working:].exists()


def lease(project: Project, name: str, role: int, kind: str = Task.Kind.RANK, behind: int = 0) -> Assignment | None:
    """The labeler's unfinished assignment, else a new one. With `behind`, the one to follow that assignment."""
    expire()
    with transaction.atomic():
        labeler = lock_labeler(project, name)
        if labeler.paused or labeler.excluded:
            raise PermissionDenied(PAUSED)
        for assignment in _unfinished(labeler, kind):
            if assignment.pk != behind and hold(assignment, project):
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
        Task.objects.filter(pk=task.pk).update(taken=F("taken") + 1)
        order = random.sample(range(len(task.candidate_ids)), len(task.candidate_ids))
        shown = [[f"c{place}{secrets.token_hex(4)}", index] for place, index in enumerate(order)]
        return Assignment.objects.create(task=task, labeler=labeler, shown=shown, expires_at=deadline(project))
