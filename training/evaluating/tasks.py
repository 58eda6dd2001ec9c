"""How each task is put to a generator, and scored. An answer that could not be written counts as wrong."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from retrieval.engine import answers
from retrieval.generators.base import Generator, Order, Request
from training.evaluating import metrics
from training.evaluating.options import VERDICTS

Item = dict[str, Any]  # `text` and `answers`
Outcome = tuple[dict[str, float], list[str]]  # figures, and what the model wrote
ASK = {
    "qa": "{}\n\nAnswer in a few words.",
    "abstractive": "{}\n\nAnswer in a full sentence.",
    "questions": "Write a question whose answer is: {}",
    "facts": "Is this claim true? {}\n\nAnswer yes, no or unknown.",
    "facts, two-way": "Is this claim true? {}\n\nAnswer yes or no.",
}


def _said(generator: Generator, task: str, items: Sequence[Item]) -> list[str | None]:
    # BART and T5 are told that it is a question as they read it, and answer in few words by themselves.
    form = "{}" if task == "qa" and not generator.chats else ASK[task]
    orders = [Order(Request.of(form.format(item["text"]), item["text"]), [i]) for i, item in enumerate(items)]
    return [drafts[0]["text"] if drafts else None for drafts in generator.answer(orders)]


def _right(said: Sequence[str | None], items: Sequence[Item]) -> float:
    """By the first word that is a verdict."""
    verdicts = (next(filter(None, map(VERDICTS.get, metrics.tokens(text or ""))), None) for text in said)
    return fmean(verdict == item["answers"][0] for verdict, item in zip(verdicts, items, strict=True))


def perform(generator: Generator, task: str, items: Sequence[Item]) -> Outcome:
    said = _said(generator, task, items)
    texts, references = [text or "" for text in said], [item["answers"] for item in items]
    if task == "qa":
        found = {f.__name__: fmean(map(f, texts, references)) for f in (answers.exact_match, answers.f1)}
    elif task == "facts":
        found = {"accuracy_3": _right(said, items)}
        if decided := [item for item in items if item["answers"] != ["unknown"]]:
            found["accuracy_2"] = _right(_said(generator, "facts, two-way", decided), decided)
    else:
        measures = [metrics.rouge_l, metrics.bleu_1, *[metrics.q_bleu_1] * (task == "questions")]
        found = {f.__name__: f(texts, references) for f in measures} | metrics.distinct_3(texts)
    return found | ({"too_long": said.count(None)} if None in said else {}), texts
