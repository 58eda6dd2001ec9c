"""What labelers are asked about each response, besides its rank."""

from typing import Any, TypedDict

from rankloop.errors import Refused


class Question(TypedDict):
    key: str
    label: str
    scale: int  # a rating from 1 to this; 0 for yes or no
    required: bool


STUDY_QUESTIONS = [
    Question(key=name, label=name.title(), scale=5, required=True) for name in ("factuality", "specificity")
]


def default_questions() -> list[Question]:
    flags = [
        Question(key=name, label=name.title(), scale=0, required=False) for name in ("helpful", "honest", "harmless")
    ]
    return [Question(key="rating", label="Rating", scale=7, required=False), *flags]


def check_answers(questions: list[Question], answers: Any, candidate: str) -> dict[str, Any]:
    """One candidate's answers, less those left open."""
    if not isinstance(answers, dict):
        raise Refused(f"The ratings of candidate {candidate} must be an object with a value for each question.")
    given = {key: value for key, value in answers.items() if value is not None}
    if unknown := given.keys() - {question["key"] for question in questions}:
        raise Refused(f"This project has no question {min(unknown)!r}.")
    for question in questions:
        value, scale = given.get(question["key"]), question["scale"]
        if value is None:
            if question["required"]:
                raise Refused(f"“{question['label']}” needs an answer for every response.")
        elif not (type(value) is int and 1 <= value <= scale if scale else type(value) is bool):
            wanted = f"a whole number from 1 to {scale}" if scale else "true or false"
            raise Refused(f"“{question['label']}” takes {wanted}.")
    return given
