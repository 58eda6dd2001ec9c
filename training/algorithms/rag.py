"""RAG, end to end (Lewis et al. 2020): -log p(y|x), through the generator and the query encoder.

The passage encoder and the index stay as they are.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity

from rankloop.chunks import chunks
from rankloop.errors import Refused
from rankloop.ml.forward import network
from rankloop.ml.learning.loop import Metrics, Objective, Validation
from rankloop.ml.learning.weights import Trainable
from retrieval.engine import answers, quality
from retrieval.engine.encoders import Tower
from retrieval.engine.index import Index
from retrieval.engine.options import QUERY_FOLDER
from retrieval.generators import rag, seq2seq
from retrieval.generators.marginals import Mixture, Reader, marginal
from retrieval.generators.options import AnswerOptions
from retrieval.generators.words import Words
from training.algorithms.config import RAGOptions
from training.algorithms.data import Inputs, epoch_batch, require, steps_per_epoch
from training.algorithms.questions import Question, WithQueries, accuracies, by_bm25, questions, some

SAMPLES = 16


class RAG(Objective):
    def __init__(self, inputs: Inputs, options: RAGOptions) -> None:
        assert inputs.corpus
        self.source, self.options, self.passes = inputs.model, options, inputs.passes
        self.index, self.words = Index(inputs.corpus["folder"]), Words(inputs.model, options.max_length)
        if not self.index.dense or not len(self.index):
            raise Refused("RAG trains the query encoder of dense search; give the corpus documents and an encoder.")
        self.dense, self.by_token = self.index.dense, options.mode == "rag-token"
        self.passage_encoder = Path(inputs.corpus["encoders"]["passage"]["name"]).name
        asked, held_out = ([x for x in questions(inputs, split) if x.answers] for split in ("train", "validation"))
        self.train, fitting = self._fitting(asked), self._fitting(held_out)
        require(len(self.train), len(asked), "demonstrations")
        self.validation = some(fitting, options)
        too_long = len(asked) + len(held_out) - len(self.train) - len(fitting)
        self.counts = {"train": len(self.train), "validation": len(self.validation), "too_long": too_long}
        self.steps = options.epochs * steps_per_epoch(len(self.train), options.batch_size)
        self.largest = options.passages * self.words.room
        goes_on = getattr(self.source.config, "rag_passage_encoder", None) == self.passage_encoder
        query = self.source.location if goes_on else inputs.corpus["query"]
        self.pair = Trainable(
            lambda: WithQueries(seq2seq.load(self.source), Tower(query, "query")), inputs.compute, options.lora_rank
        )
        self.trainables, self.network = {"rag": self.pair}, seq2seq.Network(self.pair.model.main)
        self.pair.rates["query"] = options.query_rate
        self.at_start = self._queries(self.validation) if self.validation else None

    def _fitting(self, asked: list[Question]) -> list[Question]:
        """Those that leave room for a passage, with those of their answers that the decoder has room for."""
        room = self.words.room - len(self.words.start)
        kept = (replace(x, answers=[text for text in x.answers if len(self.words.answer(text)) <= room]) for x in asked)
        return [x for x in kept if x.answers and (self.words.rows(x.text, [{"text": "?"}]) or (0, False))[1]]

    def _queries(self, asked: Sequence[Question]) -> Tensor:
        return torch.from_numpy(self.pair.model.query.vectors([each.text for each in asked]))

    def _retrieved(self, asked: Sequence[Question], queries: Tensor) -> list[rag.Question]:
        """The passages' logits carry the queries' gradient."""
        found = []
        for each, query, own in zip(
            asked, queries, self.dense.search(queries.detach().cpu().numpy(), self.options.passages), strict=True
        ):
            rows = [row for row, _ in own]
            fitted = self.words.rows(each.text, self.index.read(rows))
            assert fitted
            found.append(rag.Question(fitted[0], torch.from_numpy(self.dense.vectors[rows]).to(query) @ query))
        return found

    def _loss(self, reader: Reader, mixture: Mixture, question: Question) -> Tensor:
        """The mean over its answers."""
        tokens = reader.log_probabilities(mixture.rows, list(map(self.words.answer, question.answers)))
        return -marginal(mixture.log_priors.to(tokens), tokens, self.by_token).mean()

    def losses(self, step: int, log: Metrics) -> dict[str, Iterable[Tensor]]:
        asked = epoch_batch(self.train, step, self.options.batch_size, self.options.seed)
        log["prompts"] = len(asked)
        return {"train": self._losses(asked)}

    def _losses(self, asked: list[Question]) -> Iterator[Tensor]:
        """The query encoder runs once for the step, and gets the gradient that the generator's passes have summed."""
        if self.passes.recompute:
            network.recompute(self.network.model)
        tower = self.pair.model.query
        queries = tower(tower.ids([each.text for each in asked]))
        retrieved = self._retrieved(asked, held := queries.detach().requires_grad_())
        for run in self.passes.cut([each.group for each in retrieved]):
            reader, mixtures = rag.read(self.network, self.words, retrieved[run])
            losses = [self._loss(reader, *each) for each in zip(mixtures, asked[run], strict=True)]
            yield torch.stack(losses).sum() / len(asked)
        assert held.grad is not None
        yield ((queries - queries.detach()) * held.grad).sum()

    @torch.no_grad()
    def validate(self) -> Validation:
        if self.at_start is None:
            return Validation({}, [])
        asked, queries, losses, said = self.validation, self._queries(self.validation), [], []
        how = self.words.limited(AnswerOptions(max_new_tokens=self.options.max_new_tokens))
        retrieved = self._retrieved(asked, queries)
        for places in chunks(range(len(asked)), max(1, self.passes.tokens // 256)):
            reader, mixtures = rag.read(self.network, self.words, [retrieved[i] for i in places])
            losses += [self._loss(reader, own, asked[i]).item() for own, i in zip(mixtures, places, strict=True)]
            said += [self.words.text(own[0]) for own in rag.best_answers(reader, mixtures, 1, self.by_token, how)]
        found = [[row for row, _ in own] for own in self.dense.search(queries.numpy(), max(quality.TOPS))]
        metrics = {
            "loss": fmean(losses),
            "exact_match": fmean(answers.exact_match(text, x.answers) for text, x in zip(said, asked, strict=True)),
            "query_shift": max(0.0, 1 - cosine_similarity(queries, self.at_start).mean().item()),
            **accuracies(self.index, asked, found),
            **accuracies(self.index, asked, by_bm25(self.index, asked, max(quality.TOPS)), "bm25_"),
        }
        shown = zip(asked[:SAMPLES], said, strict=False)
        return Validation(metrics, [{"prompt": x.text, "response": text, "score": None} for x, text in shown])

    def export(self, folder: Path) -> None:
        made = self.pair.export()
        made.main.config.update({"rag_mode": self.options.mode, "rag_passage_encoder": self.passage_encoder})
        made.main.save_pretrained(folder)
        self.source.tokenizer.save_pretrained(folder)
        made.query.save(folder / QUERY_FOLDER)
