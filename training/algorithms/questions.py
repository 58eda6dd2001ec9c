"""What DPR and RAG share: a project's prompts as questions to a corpus, and two models that are trained as one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import nn

from rankloop.evidence import Passage, citations
from retrieval.engine import answers, quality
from retrieval.engine.encoders import Tower
from retrieval.engine.index import Index
from training.algorithms.config import RetrievalOptions
from training.algorithms.data import Inputs, Record, shuffled
from training.algorithms.sft import targets


@dataclass(frozen=True)
class Question:
    text: str
    answers: list[str]  # its demonstrations
    positives: list[Passage]  # those of its evidence that are known to answer it

    def is_answered_by(self, passage: Passage) -> bool:
        """A long positive may have been cut into several of the corpus's passages."""
        same = any(passage["text"] in each["text"] or each["text"] in passage["text"] for each in self.positives)
        return same or answers.holds(passage["text"], self.answers)


def _question(record: Record) -> Question:
    evidence, written = record.get("evidence", []), targets(record, top_ranked=False)
    numbers = range(1, len(evidence) + 1)
    cited = {n: evidence[n - 1] for text in targets(record, top_ranked=True) for n in citations(text, numbers)[0]}
    holding = [each for each in evidence if answers.holds(each["text"], written)]
    # Evidence that came with the prompt was chosen for it. What a search added is only a guess.
    given = [] if any(each.get("corpus_version") for each in record.get("responses", [])) else evidence
    return Question(record["prompt"][-1]["content"], written, list(cited.values()) or holding or given)


def questions(inputs: Inputs, split: str) -> list[Question]:
    records = inputs.records(split)
    return [_question(x) for x in records if not x.get("held_back") or x["demonstrations"] or x["rankings"]]


def some(held_out: list[Question], options: RetrievalOptions) -> list[Question]:
    return [held_out[i] for i in shuffled(len(held_out), options.seed, "validation")[: options.validation_prompts]]


def by_bm25(index: Index, asked: Sequence[Question], k: int) -> list[list[int]]:
    return [[row for row, _ in own] for own in index.sparse.search([each.text for each in asked], "bm25", k)]


def accuracies(
    index: Index, asked: Sequence[Question], rows: Sequence[list[int]], prefix: str = ""
) -> dict[str, float]:
    right = (list(map(each.is_answered_by, index.read(own))) for each, own in zip(asked, rows, strict=True))
    return {prefix + name: value for name, value in quality.means(list(map(quality.accuracies, right))).items()}


class WithQueries(nn.Module):
    def __init__(self, main: Any, query: Tower) -> None:
        super().__init__()
        self.main, self.query = main, query
        self.eval()

    def get_input_embeddings(self) -> nn.Module:
        return self.main.get_input_embeddings()
