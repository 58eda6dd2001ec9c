"""From what a labeler's client sends to a label's fields, or a refusal that names the cause."""

from typing import Any

from django.utils import timezone

from labeling.models import Assignment
from labeling.questions import Question, check_answers
from rankloop.errors import Refused

MAX_COMMENT = 5_000
MAX_TEXT = 200_000


def text(data: dict[str, Any], name: str, limit: int, *, required: bool = False) -> str:
    value = data.get(name) or ""
    if not isinstance(value, str) or len(value) > limit:
        raise Refused(f"`{name}` must be text of at most {limit:,} characters.")
    if required and not value.strip():
        raise Refused(f"The {name} is empty.")
    return value.replace("\r\n", "\n")


def seconds(assignment: Assignment, data: dict[str, Any]) -> float:
    """The time that the client says it was in view, but no more than has passed."""
    passed, claimed = (timezone.now() - assignment.created_at).total_seconds(), data.get("seconds")
    if claimed is not None and (type(claimed) not in (int, float) or claimed < 0):
        raise Refused("`seconds` must be a number, 0 or more.")
    return round(passed if claimed is None else min(claimed, passed), 3)


def _by_place(assignment: Assignment, values: Any, name: str) -> list[tuple[str, Any]]:
    """From display ids to the task's own order."""
    if not isinstance(values, dict):
        raise Refused(f"`{name}` must be an object with candidate ids as its keys.")
    places = dict(assignment.shown)
    if foreign := values.keys() - places.keys():
        raise Refused(f"Candidate {min(foreign)[:40]!r} is not part of this assignment.")
    return [(key, values.get(key)) for key in sorted(places, key=places.__getitem__)]


def ranking(assignment: Assignment, data: dict[str, Any], questions: list[Question]) -> dict[str, Any]:
    ranks = _by_place(assignment, data.get("ranks"), "ranks")
    for key, rank in ranks:
        if rank is None:
            raise Refused(f"Candidate {key} is missing from the ranks; every candidate needs one.")
        if type(rank) is not int or not 1 <= rank <= 1000:
            raise Refused(f"The rank of candidate {key} must be a whole number from 1, the best, to 1,000.")
    given = _by_place(assignment, data.get("ratings") or {}, "ratings")
    ratings = [check_answers(questions, answers or {}, key) for key, answers in given]
    if not isinstance(data.get("all_bad") or False, bool):
        raise Refused("`all_bad` must be true or false.")
    return {
        "ranks": [rank for _, rank in ranks],
        "ratings": ratings if any(ratings) else None,
        "all_bad": bool(data.get("all_bad")),
        "comment": text(data, "comment", MAX_COMMENT),
    }
