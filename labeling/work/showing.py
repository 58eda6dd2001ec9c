"""What a labeler may see of an assignment: nothing that tells where a candidate came from, or that a task is gold."""

from typing import Any

import orjson
from django.shortcuts import get_object_or_404

from labeling.models import Assignment, Candidate, Project, Ranking, Status, Task
from labeling.models.labels import COUNTED
from labeling.questions import STUDY_QUESTIONS, Question
from rankloop import sql
from rankloop.evidence import origin


def questions(project: Project, task: Task) -> list[Question]:
    if not task.study:
        return project.questions
    return STUDY_QUESTIONS if task.study.criteria else []


def shown(assignment: Assignment) -> dict[str, Any]:
    task = assignment.task
    marks = ", ".join(["%s"] * len(task.candidate_ids)) or "NULL"
    found = sql.execute(
        f"SELECT id, text, finish_reason FROM labeling_candidate WHERE id IN ({marks})", *task.candidate_ids
    )
    candidates = {pk: {"text": text, "cut_off": reason == "length"} for pk, text, reason in found}
    [prompt] = sql.execute("SELECT messages, evidence FROM labeling_prompt WHERE id = %s", task.prompt_id)
    messages, evidence = map(orjson.loads, prompt)
    return {
        "assignment": assignment.pk,
        "prompt": [{"role": message["role"], "content": message["content"]} for message in messages],
        "evidence": [{"number": n, "origin": origin(x), "text": x["text"]} for n, x in enumerate(evidence, 1)],
        "candidates": [{"id": key, **candidates[task.candidate_ids[index]]} for key, index in assignment.shown],
    }


def best_candidate(task: Task) -> str:
    """A start for a demonstration: the response that the prompt's latest ranking put first. Never a gold answer."""
    rankings = Ranking.objects.filter(COUNTED, task__prompt=task.prompt_id, task__gold__isnull=True)
    if latest := rankings.order_by("-id").values_list("ranks", "task__candidate_ids").first():
        return Candidate.objects.get(pk=min(zip(*latest, strict=True))[1]).text
    return ""


def as_draft(assignment: Assignment) -> dict[str, Any] | None:
    """The assignment's current label in the form in which it was submitted."""
    if demonstration := assignment.demonstration_set.filter(status=Status.CURRENT).first():
        return {"text": demonstration.text, "seconds": demonstration.seconds}
    if ranking := assignment.ranking_set.filter(status=Status.CURRENT).first():
        return {
            "ranks": {key: ranking.ranks[index] for key, index in assignment.shown},
            "ratings": {key: ranking.ratings[index] for key, index in assignment.shown} if ranking.ratings else {},
            "all_bad": ranking.all_bad,
            "comment": ranking.comment,
            "seconds": ranking.seconds,
        }
    return None


def own(project: Project, name: str, pk: int) -> Assignment:
    """One of the labeler's assignments, with their label in place of a draft once there is one."""
    theirs = Assignment.objects.filter(labeler__project=project, labeler__name=name).select_related("task")
    assignment = get_object_or_404(theirs, pk=pk)
    assignment.draft = as_draft(assignment) or assignment.draft
    return assignment
