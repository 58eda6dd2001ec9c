"""A prompt with its responses and labels: what every format is read into and written from."""

import hashlib
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any

import orjson

from rankloop.evidence import Messages, Passage

MAX_K = 9  # responses in one task

Extra = dict[str, Any]  # fields that mean nothing to us, kept for the export


class Status(StrEnum):
    """Only current labels are fit to train on. The last five follow from the labeler, the task or the prompt."""

    CURRENT = "current"
    SUPERSEDED = "superseded"
    REJECTED = "rejected"
    JUDGE = "judge"  # a model's
    EXCLUDED = "excluded"
    GOLD = "gold"
    STUDY = "study"
    REPORTED = "reported"
    DUPLICATES_TRAINING = "duplicates_training"


def content_id(*parts: Any) -> str:
    return hashlib.sha256(orjson.dumps(parts, option=orjson.OPT_SORT_KEYS)).hexdigest()[:32]


@dataclass
class Response:
    text: str
    model: str = ""
    sampling: Any = None
    seed: int | None = None
    finish_reason: str = ""
    extra: Extra = field(default_factory=dict)
    passages: list[int] | None = None  # the numbers, in the prompt's evidence, of those that it was shown
    corpus_version: str = ""  # in which they were found, as NAME@NUMBER


@dataclass(slots=True, kw_only=True)
class Label:
    labeler: str = ""
    uid: str = ""
    status: str = "current"
    seconds: float | None = None
    guidelines_version: int | None = None
    created_at: datetime | None = None
    extra: Extra = field(default_factory=dict)


@dataclass(slots=True)
class Ranking(Label):
    ranks: list[int | None]  # per response
    ratings: list[dict[str, Any] | None] | None = None  # per response
    shown: list[int] | None = None  # the ranked responses' places, in display order
    all_bad: bool = False
    comment: str = ""


@dataclass(slots=True)
class Demonstration(Label):
    text: str


@dataclass(slots=True)
class Record:
    messages: Messages
    user_id: str = ""
    source: str = ""
    split: str = ""
    responses: list[Response] = field(default_factory=list)
    rankings: list[Ranking] = field(default_factory=list)
    demonstrations: list[Demonstration] = field(default_factory=list)
    tasks: list[list[int]] | None = None  # sets of responses, by place, that wait to be ranked
    held_back: str = ""
    released: bool = False
    report: str = ""
    extra: Extra = field(default_factory=dict)
    evidence: list[Passage] = field(default_factory=list)
    uid: str = ""

    def __post_init__(self) -> None:
        self.uid = self.uid or content_id(self.messages, self.user_id)
