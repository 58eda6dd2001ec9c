"""What all generators share: a prompt with its evidence, and finding passages for it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from rankloop.evidence import Messages, Passage, titled
from rankloop.ml.process import Channel
from retrieval.engine.search import Search
from retrieval.generators.options import AnswerOptions

Draft = dict[str, Any]  # text, finish_reason, seed, and `passages`: the numbers of those that it was shown
KEPT_MODELS = 4  # of each kind, in a resident process


@dataclass
class Request:
    id: int
    uid: str
    messages: Messages
    evidence: list[Passage] = field(default_factory=list)
    split: str = ""
    query: str = ""  # to search for, if not the last turn
    candidates: dict[int, Draft] = field(default_factory=dict)  # by slot, 0 to K-1
    too_long: bool = False

    @classmethod
    def of(cls, question: str, query: str = "") -> "Request":
        """A question that is no project's prompt."""
        return cls(0, question, [{"role": "user", "content": question}], query=query)

    @property
    def asked(self) -> dict[str, Any]:
        """As a reward model takes it."""
        return {"prompt": self.messages, "evidence": self.evidence}

    def numbered(self, passages: Sequence[Passage], show: bool = False) -> dict[int, Passage]:
        """By their numbers in the evidence. With `show`, those that are new to it join its end."""
        evidence, found = self.evidence if show else list(self.evidence), {}
        numbers = {titled(each): number for number, each in reversed(list(enumerate(evidence, 1)))}
        for passage in passages:
            if (text := titled(passage)) not in numbers:
                evidence.append({name: value for name, value in passage.items() if name != "score"})
                numbers[text] = len(evidence)
            found[numbers[text]] = passage
        return found


@dataclass
class Order:
    request: Request
    seeds: list[int]  # one for each answer that is wanted
    again: bool = False  # an earlier try gave too few that differ
    sources: list[Passage] = field(default_factory=list)  # best first; a `score` is the logit of its prior
    samples: list[Any] = field(default_factory=list)  # a local decoder leaves its tokens here


def _logit(score: Any) -> float:
    """Imported evidence has its fields as its file had them, and DPR writes scores as text."""
    with suppress(TypeError, ValueError):
        if abs(number := float(score)) < 1e30:
            return number
    return 0.0


class Generator(ABC):
    device = "cpu"
    chats = True  # it follows instructions

    def __init__(self, spec: dict[str, Any], options: AnswerOptions, channel: Channel) -> None:
        """The spec is made by retrieval.answering."""
        self.name, self.mode, self.options, self.channel = spec["name"], spec["mode"], options, channel
        self.search = Search(**spec["search"]) if spec.get("search") else None
        self.corpus_version = spec.get("corpus_version", "")
        self.settings: dict[str, Any] = {
            name: getattr(options, name) for name in ("temperature", "top_p", "max_new_tokens", "max_length")
        }
        if self.search:
            self.settings |= {"search": self.search.method, "reranker": options.reranker or None}

    @abstractmethod
    def write(self, orders: Sequence[Order]) -> list[list[Draft] | None]:
        """For each order its answers, the preferred first, and perhaps more than wanted; None if it is too long."""

    def _find(self, orders: Sequence[Order]) -> None:
        """Without a corpus, a prompt's sources are the evidence that it has."""
        if self.search:
            hits = self.search.hits(
                [x.request.query or x.request.messages[-1]["content"] for x in orders], self.options.passages
            )
            for order, own in zip(orders, hits, strict=True):
                # A text that stands in two documents is one source.
                distinct = {titled(each): each for each in reversed(own)}
                best = sorted(distinct.values(), key=own.index)
                order.sources = [each | {"score": each["score"] * self.search.sharpness} for each in best]
        elif self.mode != "plain":
            for order in orders:
                order.sources = [each | {"score": _logit(each.get("score"))} for each in order.request.evidence]

    def answer(self, orders: Sequence[Order]) -> list[list[Draft] | None]:
        self._find(orders)
        found = self.write(orders) if orders else []
        for draft in (draft for drafts in found for draft in drafts or []):
            with_sources = self.search or draft["passages"]
            draft["model"] = f"{self.mode}:{self.name}" if with_sources else self.name
            draft |= {"sampling": self.settings | draft.get("sampling", {}), "corpus_version": self.corpus_version}
            draft["passages"] = draft["passages"] if with_sources else None
        return found
