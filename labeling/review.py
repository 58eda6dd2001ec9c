"""An admin's decisions on disagreements, reports and labelers. None of them deletes a vote."""

from collections import defaultdict
from typing import Any

from django.db import transaction
from django.db.models import F, QuerySet
from django.db.models.functions import Greatest

from labeling import labelers, screening
from labeling.comparisons import store_comparisons
from labeling.disagreement import review_disagreements
from labeling.models import Assignment, Demonstration, Labeler, Prompt, Ranking, Status, Task
from rankloop.chunks import chunks
from rankloop.errors import Refused

State = Assignment.State


def accept(task: Task) -> None:
    """The labelers differ in earnest; all their votes stay."""
    Task.objects.filter(pk=task.pk).update(disagreement=None)


def let_stand(ranking: Ranking) -> None:
    """Against the reward model. No later check sends it to review again."""
    Ranking.objects.filter(pk=ranking.pk).update(contradiction=0)


def ask_one_more(task: Task) -> None:
    """Asking twice before anyone has answered asks once."""
    Task.objects.filter(pk=task.pk).update(wanted=Greatest("wanted", F("done") + 1), disagreement=None)


@transaction.atomic
def set_rejected(label: Ranking | Demonstration, rejected: bool) -> None:
    """Rejected work is left out of training, and its task is offered to someone else. It can be restored."""
    labeler = Labeler.objects.select_for_update(no_key=True).get(pk=label.labeler_id)
    old, new = (Status.CURRENT, Status.REJECTED) if rejected else (Status.REJECTED, Status.CURRENT)
    if not type(label).objects.filter(pk=label.pk, status=old).update(status=new):
        raise Refused(f"This label is not {old}; it may have been changed meanwhile.")
    state = State.REJECTED if rejected else State.EXCLUDED if labeler.excluded else State.DONE
    Assignment.objects.filter(pk=label.assignment_id or 0).update(state=state)
    task = label.task_id if isinstance(label, Ranking) else label.assignment and label.assignment.task_id
    if task and not labeler.excluded:
        _count(Task.objects.filter(pk=task), -1 if rejected else 1)
        review_disagreements([task])


def _count(tasks: QuerySet[Task], change: int) -> None:
    tasks.update(taken=F("taken") + change, done=F("done") + change)


@transaction.atomic
def correct(task: Task, name: str, ranks: list[int]) -> Ranking:
    """The admin's ranking takes the place of the labelers', which stay on record as rejected."""
    [labeler] = labelers.ensure(task.project, [name])
    for ranking in task.rankings.filter(status=Status.CURRENT).order_by("labeler"):
        set_rejected(ranking, True)
    ranking = task.rankings.create(project=task.project, labeler=labeler, ranks=ranks)
    store_comparisons([(ranking.pk, task.candidate_ids, ranks)])
    row = Task.objects.filter(pk=task.pk)
    _count(row, 0 if labeler.excluded else 1)
    row.update(wanted=F("done"), disagreement=None)
    return ranking


@transaction.atomic
def set_excluded(labeler: Labeler, excluded: bool) -> None:
    """An excluded labeler's work is left out of exports and later snapshots, and their tasks are offered again."""
    if not Labeler.objects.filter(pk=labeler.pk, excluded=not excluded).update(excluded=excluded):
        return
    old, new = (State.DONE, State.EXCLUDED) if excluded else (State.EXCLUDED, State.DONE)
    labeler.assignments.filter(state=old).update(state=new)
    labels: dict[int, int] = defaultdict(int)
    rankings: Any = labeler.rankings.filter(status=Status.CURRENT).values_list("task", flat=True)
    written: Any = labeler.demonstrations.filter(status=Status.CURRENT, assignment__isnull=False)
    for task in [*rankings, *written.values_list("assignment__task", flat=True)]:
        labels[task] += 1  # a file may hold several rankings of one task by one labeler
    for tasks in chunks(sorted(labels), 2000):
        for count in {labels[task] for task in tasks}:
            _count(Task.objects.filter(pk__in=[t for t in tasks if labels[t] == count]), -count if excluded else count)
        review_disagreements(tasks)


def report(prompt: int, labeler: Labeler, reason: str) -> None:
    Prompt.objects.filter(pk=prompt, report="").update(report=reason, reported_by=labeler, in_review=True)
    screening.update_queue([prompt])


@transaction.atomic
def decide_report(prompt: Prompt, upheld: bool) -> None:
    """A reported or flagged prompt that is found unfit stays out of labeling and training."""
    reason = prompt.report or f"It holds {prompt.sensitive or 'something unfit'}."
    Prompt.objects.filter(pk=prompt.pk).update(in_review=False, report=reason if upheld else "")
    screening.update_queue([prompt.pk])
