"""Dense passage retrieval (Karpukhin et al. 2020): two encoders, and sim(q, p) = E_Q(q) . E_P(p).

loss = -log softmax of the positive passage, among all passages of the step: the other questions', and BM25's negatives
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from rankloop.chunks import chunks
from rankloop.errors import Refused
from rankloop.evidence import Passage, titled
from rankloop.ml.learning.loop import Metrics, Objective, Validation
from rankloop.ml.learning.weights import Trainable
from rankloop.ml.packing import Group
from retrieval.engine import dense, quality
from retrieval.engine.encoders import Tower
from retrieval.engine.index import Index
from retrieval.engine.options import QUERY_FOLDER
from training.algorithms.config import DPROptions
from training.algorithms.data import SHOWN, Inputs, epoch_batch, shuffled, steps_per_epoch
from training.algorithms.questions import Question, WithQueries, accuracies, by_bm25, questions, some

MINED = 100  # BM25's best passages, among which a question's negatives and, if it has none, its positive are sought


def contrastive_loss(similarities: Tensor, positives: Tensor, also_right: Tensor) -> Tensor:
    """Of [questions, passages]. A passage that answers a question too is no negative for it."""
    others = also_right.scatter(1, positives[:, None], False)
    return cross_entropy(similarities.masked_fill(others, -torch.inf), positives)


@dataclass(frozen=True)
class Example:
    question: Question
    negatives: list[Passage]


class DPR(Objective):
    def __init__(self, inputs: Inputs, options: DPROptions) -> None:
        assert inputs.corpus
        self.options, self.passes, self.index = options, inputs.passes, Index(inputs.corpus["folder"])
        asked, held_out = questions(inputs, "train"), questions(inputs, "validation")
        self.train = [example for batch in chunks(asked, 1024) for example in self._mined(batch)]
        if not self.train:
            raise Refused(
                "No prompt has a passage that is known to answer it; give them evidence, short answers as "
                "demonstrations, or rankings of answers that cite."
            )
        self.validation = some([each for each in held_out if each.positives or each.answers], options)
        self.counts = {
            "train": len(self.train),
            "validation": len(self.validation),
            "no_positive": len(asked) - len(self.train),
        }
        self.steps = options.epochs * steps_per_epoch(len(self.train), options.batch_size)
        # Of a DPR pair, the question encoder is the one that the corpus has beside this context encoder.
        main = inputs.model.location
        query = inputs.corpus["query"] if inputs.corpus.get("passage") == main else main
        self.pair = Trainable(
            lambda: WithQueries(Tower(main, "passage"), Tower(query, "query")), inputs.compute, options.lora_rank
        )
        self.trainables, self.largest = {"encoders": self.pair}, self.pair.model.main.max_tokens

    def _mined(self, asked: list[Question]) -> Iterator[Example]:
        for question, rows in zip(asked, by_bm25(self.index, asked, MINED), strict=True):
            passages = self.index.read(rows)
            positives = question.positives or list(islice(filter(question.is_answered_by, passages), 1))
            if positives:
                negatives = islice((x for x in passages if not question.is_answered_by(x)), self.options.negatives)
                yield Example(replace(question, positives=positives), list(negatives))

    def _vectors(self, tower: Tower, items: Sequence[str] | Sequence[Passage]) -> Tensor:
        rows = tower.ids(items)
        order = sorted(range(len(rows)), key=lambda i: len(rows[i]))
        groups = [Group(rows[i], []) for i in order]
        found = torch.cat([tower([group.prompt for group in groups[run]]) for run in self.passes.cut(groups)])
        return found[torch.tensor(order).argsort()]

    def losses(self, step: int, log: Metrics) -> dict[str, Iterable[Tensor]]:
        examples, model = epoch_batch(self.train, step, self.options.batch_size, self.options.seed), self.pair.model
        asked, epoch = [each.question for each in examples], step * self.options.epochs // self.steps
        positives = [each.positives[epoch % len(each.positives)] for each in asked]
        passages = {titled(x): x for x in (*positives, *(x for each in examples for x in each.negatives))}
        similarities = (
            self._vectors(model.query, [x.text for x in asked]) @ self._vectors(model.main, [*passages.values()]).T
        )
        places = similarities.new_tensor([list(passages).index(titled(each)) for each in positives], dtype=torch.long)
        right = [list(map(each.is_answered_by, passages.values())) for each in asked]
        log["prompts"] = len(examples)
        return {"train": [contrastive_loss(similarities, places, places.new_tensor(right, dtype=torch.bool))]}

    def validate(self) -> Validation:
        if not (asked := self.validation):
            return Validation({}, [])
        index, model, depth = self.index, self.pair.model, max(quality.TOPS)
        lexical = by_bm25(index, asked, depth)
        pool = dict.fromkeys(row for own in lexical for row in own)
        for row in shuffled(len(index), self.options.seed, "pool"):
            if len(pool) >= self.options.validation_passages:
                break
            pool[row] = None
        rows = sorted(pool)
        ranked = dense.exact(model.main.vectors(index.read(rows)), model.query.vectors([x.text for x in asked]), depth)
        found = [[rows[i] for i, _ in own] for own in ranked]
        samples = [
            {"prompt": each.text, "response": index.read(own)[0]["text"][:300], "score": None}
            for each, own in zip(asked[:SHOWN], found, strict=False)
        ]
        return Validation(accuracies(index, asked, found) | accuracies(index, asked, lexical, "bm25_"), samples)

    def export(self, folder: Path) -> None:
        made = self.pair.export()
        made.main.save(folder)
        made.query.save(folder / QUERY_FOLDER)
