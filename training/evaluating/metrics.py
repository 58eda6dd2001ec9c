"""Figures of generated texts, each from 0 to 1. ROUGE is rouge-score's, and BLEU sacrebleu's."""

from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from statistics import fmean
from types import SimpleNamespace

import regex
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu.metrics import BLEU

from retrieval.engine.analysis import STOP_WORDS, UNSPACED

WORD = regex.compile(rf"(?V1)[{UNSPACED}]|[\w--[{UNSPACED}]]+")
QUESTION_WORDS = frozenset(("what", "which", "why", "who", "whom", "whose", "where", "when", "how"))
FUNCTION_WORDS = STOP_WORDS | {"do", "does", "did", "has", "have", "had", "were", "from", "its", "his", "her", "can"}
# Nema and Khapra's (2018) weights for SQuAD: of each kind of word in answerability, and of that against BLEU.
WEIGHTS, ANSWERABILITY = {"name": 0.41, "content": 0.36, "question": 0.20, "function": 0.03}, 0.66


def tokens(text: str) -> list[str]:
    """In any script: rouge-score's own tokenizer drops all but ASCII."""
    return WORD.findall(text.lower())


def rouge_l(texts: Sequence[str], references: Sequence[Sequence[str]]) -> float:
    scorer = RougeScorer(["rougeL"], tokenizer=SimpleNamespace(tokenize=tokens))
    return fmean(scorer.score_multi(own, text)["rougeL"].fmeasure for text, own in zip(texts, references, strict=True))


def bleu_1(texts: Sequence[str], references: Sequence[Sequence[str]]) -> float:
    """Over all texts together."""
    said = [" ".join(tokens(text)) for text in texts]
    streams = list(zip_longest(*([" ".join(tokens(text)) for text in own] for own in references)))
    return BLEU(max_ngram_order=1, tokenize="none", smooth_method="none").corpus_score(said, streams).score / 100


def _kinds(question: str) -> dict[str, Counter[str]]:
    """A name is a word with a capital or a digit, other than the first."""
    found = {kind: Counter[str]() for kind in WEIGHTS}
    for place, word in enumerate(WORD.findall(question)):
        own, named = word.lower(), place and (word[0].isupper() or word[0].isdigit())
        kind = "function" if own in FUNCTION_WORDS else "name" if named else "content"
        found["question" if own in QUESTION_WORDS else kind][own] += 1
    return found


def answerability(question: str, reference: str) -> float:
    said, wanted = _kinds(question), _kinds(reference)

    def share(of: dict[str, Counter[str]]) -> float:
        """A kind that neither has is matched in full."""
        parts = (
            (weight, (said[x] & wanted[x]).total(), of[x].total(), said[x] == wanted[x])
            for x, weight in WEIGHTS.items()
        )
        return sum(weight * (shared / count if count else same) for weight, shared, count, same in parts)

    precision, recall = share(said), share(wanted)
    return 2 * precision * recall / (precision + recall) if precision + recall and tokens(question) else 0.0


def q_bleu_1(texts: Sequence[str], references: Sequence[Sequence[str]]) -> float:
    return fmean(
        ANSWERABILITY * max(answerability(text, x) for x in own) + (1 - ANSWERABILITY) * bleu_1([text], [own])
        for text, own in zip(texts, references, strict=True)
    )


def distinct_3(texts: Sequence[str]) -> dict[str, float]:
    """Empty if no text has three words."""
    trigrams = [each for own in map(tokens, texts) for each in zip(own, own[1:], own[2:], strict=False)]
    return {"distinct_3": len(set(trigrams)) / len(trigrams)} if trigrams else {}
