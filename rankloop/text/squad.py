"""SQuAD's layout, in which a row is an article: paragraphs, each with questions and their answers."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from rankloop.errors import Refused


class Question(NamedTuple):
    id: str
    text: str
    answers: list[str]


class Paragraph(NamedTuple):
    id: str
    title: str
    text: str
    questions: list[Question]


def is_article(row: Any) -> bool:
    return isinstance(row, dict) and isinstance(row.get("paragraphs"), list) and "title" in row


def _question(asked: dict[str, Any], default_id: str) -> Question:
    answers = dict.fromkeys(filter(None, (answer["text"].strip() for answer in asked["answers"])))
    return Question(str(asked.get("id", default_id)), asked["question"].strip(), list(answers))


def paragraphs(article: dict[str, Any]) -> Iterator[Paragraph]:
    try:
        for number, own in enumerate(article["paragraphs"], 1):
            key = f"{article['title']}:{number}"
            questions = [_question(asked, f"{key}:{i}") for i, asked in enumerate(own.get("qas", []), 1)]
            yield Paragraph(key, article["title"].replace("_", " "), own["context"].strip(), questions)
    except (KeyError, TypeError, AttributeError):
        raise Refused("The article is not in SQuAD's layout: paragraphs with `context` and `qas`.") from None
