"""A BART or a T5 as a generator: RAG-Sequence, RAG-Token, or closed-book."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from rankloop.ml.device import Compute, micro_batch_tokens
from rankloop.ml.loading import Source, revision
from rankloop.ml.packing import Group, runs
from rankloop.ml.process import Channel
from rankloop.ml.sampling import Sampling
from retrieval.generators import decoding, seq2seq
from retrieval.generators.base import KEPT_MODELS, Draft, Generator, Order
from retrieval.generators.marginals import Mixture, Reader
from retrieval.generators.options import AnswerOptions
from retrieval.generators.words import Words

PASSES_AT_ONCE = 8  # of the encoder, whose rows are then decoded together
ROW_TOKENS = 64  # a row counts as at least this many, for the logits of its hypotheses


@dataclass(frozen=True)
class Question:
    rows: list[list[int]]
    logits: Tensor  # of its passages

    @property
    def group(self) -> Group:
        return Group([], [row + [0] * (ROW_TOKENS - len(row)) for row in self.rows])


def read(network: seq2seq.Network, words: Words, questions: Sequence[Question]) -> tuple[Reader, list[Mixture]]:
    rows: list[list[int]] = []
    mixtures = []
    for question in questions:
        mixtures.append(Mixture(range(len(rows), len(rows) + len(question.rows)), question.logits.log_softmax(0)))
        rows += question.rows
    return Reader(network, network.encode(rows), words.start, words.stop), mixtures


def batches(questions: Sequence[Question], device: torch.device) -> Iterator[slice]:
    return runs([question.group for question in questions], PASSES_AT_ONCE * micro_batch_tokens(device))


@torch.no_grad()
def best_answers(
    reader: Reader, mixtures: Sequence[Mixture], count: int, by_token: bool, options: AnswerOptions
) -> list[list[tuple[int, ...]]]:
    sizes = max(count, options.beams), count, options.max_new_tokens
    if by_token:
        return list(map(list, decoding.beam_search(reader, mixtures, *sizes)))
    return decoding.sequence_search(reader, mixtures, *sizes, options.thorough)


@lru_cache(KEPT_MODELS)
def _loaded(location: str, compute: Compute) -> tuple[Source, seq2seq.Network]:
    source = Source(location)
    return source, seq2seq.Network(compute.place(seq2seq.load(source)))


class Rag(Generator):
    chats = False

    def __init__(self, spec: dict[str, Any], options: AnswerOptions, channel: Channel) -> None:
        super().__init__(spec, options, channel)
        self.compute = compute = Compute.choose(options.precision, options.device)
        (source, self.network), self.device = _loaded(spec["location"], compute), compute.device.type
        self.words, self.by_token = Words(source, options.max_length), self.mode != "rag-sequence"
        self.options = self.words.limited(options)
        self.sampling = Sampling(
            frozenset([self.words.stop]), self.options.max_new_tokens, options.temperature, options.top_p
        )
        self.settings |= {"precision": compute.precision, "revision": revision(source.location)}

    def _draft(self, ids: Sequence[int], **more: Any) -> Draft:
        return {
            "text": self.words.text(ids),
            "finish_reason": "stop" if ids[-1] == self.words.stop else "length",
            **more,
        }

    def _decode(self, orders: Sequence[Order], questions: Sequence[Question]) -> list[list[Draft]]:
        """A beam search would find the same answers again, so a second try samples."""
        reader, mixtures = read(self.network, self.words, questions)
        if self.options.beams and not orders[0].again:
            used = {"beams": self.options.beams, "temperature": None, "top_p": None}
            used |= {} if self.by_token else {"thorough": self.options.thorough}
            found = best_answers(
                reader, mixtures, max(len(order.seeds) for order in orders), self.by_token, self.options
            )
            return [[self._draft(ids, seed=None, sampling=used) for ids in own] for own in found]
        samples = decoding.sample(reader, mixtures, [order.seeds for order in orders], self.sampling, self.by_token)
        return [[self._draft(each.ids, seed=each.seed) for each in own] for own in samples]

    @torch.no_grad()
    def write(self, orders: Sequence[Order]) -> list[list[Draft] | None]:
        places, questions, shown = [], [], []
        for place, order in enumerate(orders):
            if fitted := self.words.rows(order.request.messages[-1]["content"], order.sources):
                sources = order.sources if fitted[1] else []
                places.append(place)
                questions.append(Question(fitted[0], torch.tensor([x["score"] for x in sources] or [0.0])))
                shown.append(sorted(order.request.numbered(sources, show=True)))
        found: list[list[Draft] | None] = [None] * len(orders)
        with self.network.model.get_input_embeddings().register_forward_pre_hook(self.channel.check):
            for run in batches(questions, self.compute.device):
                drafts = self._decode([orders[place] for place in places[run]], questions[run])
                for place, numbers, own in zip(places[run], shown[run], drafts, strict=True):
                    found[place] = [draft | {"passages": numbers} for draft in own]
        return found
