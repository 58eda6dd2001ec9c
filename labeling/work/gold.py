"""Gold tasks: those with a known answer, served to test labelers."""

import random
from collections.abc import Sequence

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.utils import timezone

from labeling import screening
from labeling.models import Assignment, Labeler, Project, Ranking, Status, Task
from rankloop.errors import Refused
from rankloop.ranks import pairs


def score(ranks: Sequence[int], gold: Sequence[int]) -> float:
    """The share of the answer's untied pairs that are ordered the same way. Calling one a tie earns a half."""
    strict = [(ranks[better], ranks[worse]) for better, worse, tie in pairs(gold) if not tie]
    return sum((a < b) + (a == b) / 2 for a, b in strict) / len(strict)


def tasks(project: Project) -> QuerySet[Task]:
    return project.tasks.filter(gold__isnull=False)


def _needed(project: Project) -> int:
    return min(project.gold_minimum, project.gold_tasks)


def qualifying(project: Project, labeler: Labeler) -> bool:
    return project.qualify and labeler.gold_done < _needed(project) and _unseen(project, labeler).exists()


def _unseen(project: Project, labeler: Labeler) -> QuerySet[Task]:
    return tasks(project).filter(~Exists(Assignment.objects.filter(task=OuterRef("pk"), labeler=labeler)))


def due_task(project: Project, labeler: Labeler) -> Task | None:
    if random.random() * 100 < project.gold_share or qualifying(project, labeler):
        return _unseen(project, labeler).order_by("?").first()
    return None


def judge(project: Project, labeler: Labeler) -> None:
    """Score the labeler afresh, and pause them if they are under the threshold."""
    answers = Ranking.objects.filter(
        task__in=tasks(project), labeler=labeler, status=Status.CURRENT, created_at__gte=labeler.gold_since
    )
    scores = [score(ranks, gold) for ranks, gold in answers.values_list("ranks", "task__gold") if gold]
    labeler.gold_done, labeler.gold_score = len(scores), sum(scores) / len(scores) if scores else None
    skips = labeler.assignments.filter(state=Assignment.State.SKIPPED, created_at__gte=labeler.gold_since)
    skipped = skips.filter(task__gold__isnull=False).count() if len(scores) < _needed(project) else 0
    # Skipping is no way round the test: with no gold task left, the labeler is judged on what there is.
    if len(scores) >= _needed(project) or (skipped and not _unseen(project, labeler).exists()):
        labeler.paused |= skipped > len(scores) or round((labeler.gold_score or 0) * 100, 6) < project.gold_threshold
    labeler.save(update_fields=["gold_done", "gold_score", "paused"])


def set_paused(labeler: Labeler, paused: bool) -> None:
    """A labeler who may go on starts with a clean score; the old one would pause them again at once."""
    fresh = {} if paused else {"gold_since": timezone.now(), "gold_done": 0, "gold_score": None}
    Labeler.objects.filter(pk=labeler.pk).update(paused=paused, **fresh)


@transaction.atomic
def set_answer(task: Task, ranks: list[int] | None) -> None:
    """Make a task gold, or ordinary again. While it is gold, none of its rankings is fit to train on."""
    if ranks and len(set(ranks)) == 1:
        raise Refused("A gold answer must prefer some response to another.")
    project = task.project
    project.lock()
    Task.objects.filter(pk=task.pk).update(gold=ranks, queued=False, disagreement=None)
    screening.update_queue([task.prompt_id])
    recount(project)


def recount(project: Project) -> None:
    project.gold_tasks = tasks(project).count()
    project.save(update_fields=["gold_tasks"])
