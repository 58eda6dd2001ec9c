"""Comparing short answers, as SQuAD's evaluation does: without case, punctuation or English articles."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

import regex

from retrieval.engine.analysis import UNSPACED

PUNCTUATION, ARTICLES = regex.compile(r"[\p{P}$+<=>^`|~]"), regex.compile(r"\b(a|an|the)\b")
WORD = regex.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}]+")


def words(text: str) -> list[str]:
    return WORD.findall(ARTICLES.sub(" ", PUNCTUATION.sub("", text.lower())))


def exact_match(text: str, answers: Sequence[str]) -> float:
    return float(words(text) in map(words, answers))


def f1(text: str, answers: Sequence[str]) -> float:
    def against(truth: Counter[str]) -> float:
        return 2 * (said & truth).total() / (said.total() + truth.total()) if said or truth else 1.0

    said = Counter(words(text))
    return max(against(Counter(words(answer))) for answer in answers)


@lru_cache(4096)  # a step of DPR holds each of its passages against each of its questions
def _spaced(text: str) -> str:
    return f" {' '.join(words(PUNCTUATION.sub(' ', text)))} "


def holds(text: str, answers: Sequence[str]) -> bool:
    """Whether a passage has one of the answers in it, in whole words."""
    return any(wanted.strip() and wanted in _spaced(text) for wanted in map(_spaced, answers))
