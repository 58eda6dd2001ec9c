"""A prompt's one numbered list of passages: how every model reads it, and how answers point into it."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

Passage = dict[str, Any]  # `text`, and where known `title`, `document_id`, `passage_id`, `page`, `start` and `end`
Messages = list[dict[str, Any]]

INSTRUCTION = "Answer the question from these sources. Cite those that you use by number, like [1]."
CITATION = re.compile(r"\[([0-9]{1,3}(?:, ?[0-9]{1,3}){0,19})\](?!\()")  # not a Markdown link


def titled(passage: Passage) -> str:
    return f"{passage['title']}\n{passage['text']}" if passage.get("title") else passage["text"]


def origin(passage: Passage) -> str:
    """Where it is from, for a person to read."""
    page = passage.get("page") and f"page {passage['page']}"
    return ", ".join(str(each) for each in (passage.get("title"), passage.get("document_id"), page) if each)


def grounded(messages: Messages, evidence: Sequence[Passage] | Mapping[int, Passage]) -> Messages:
    """The prompt with these passages in its last turn: all of its list, or some by their numbers."""
    if not evidence:
        return messages
    numbered = sorted(evidence.items()) if isinstance(evidence, Mapping) else enumerate(evidence, 1)
    sources = (f"[{number}] {titled(passage)}" for number, passage in numbered)
    content = "\n\n".join([INSTRUCTION, *sources, f"Question: {messages[-1]['content']}"])
    return [*messages[:-1], messages[-1] | {"content": content}]


def numbers(citation: re.Match[str]) -> list[int]:
    return [int(each) for each in citation[1].split(",")]


def citations(text: str, shown: Iterable[int]) -> tuple[list[int], list[int]]:
    """The numbers that an answer cites: those of passages that it was shown, and the others."""
    cited, shown = dict.fromkeys(n for found in CITATION.finditer(text) for n in numbers(found)), set(shown)
    return [n for n in cited if n in shown], [n for n in cited if n not in shown]


def merged(stored: list[Passage], new: list[Passage]) -> list[Passage] | None:
    """The longer list, if it starts with the other. Else None: numbers that point into one are wrong in the other."""
    if any(titled(one) != titled(other) for one, other in zip(stored, new, strict=False)):
        return None
    return stored + new[len(stored) :]
