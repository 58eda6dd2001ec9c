"""One search over an index, by any method. Only those that need a model import torch."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rankloop.chunks import chunks
from rankloop.errors import Refused
from rankloop.evidence import Passage
from retrieval.engine.index import Index, opened
from retrieval.engine.options import MAX_QUERY, SPARSE
from retrieval.engine.sparse import Ranked

FUSED = 1000  # passages from each side of a hybrid search
RERANKED = 30
BATCH = 1024  # queries
# RAG's prior over passages is the softmax of their scores times this. Other methods' scores are logits as they are.
SHARPNESS = {"tfidf": 20.0, "hybrid": 8.0}


def fuse(sides: Sequence[Ranked], k: int) -> Ranked:
    """The sum of each side's scores, scaled to run from 0 to 1."""
    sums: dict[int, float] = defaultdict(float)
    for side in filter(None, sides):
        high, low = side[0][1], side[-1][1]
        for row, score in side:
            sums[row] += (score - low) / (high - low) if high > low else 1
    return _sorted(sums.items())[:k]


def _sorted(scored: Any) -> Ranked:
    return sorted(scored, key=lambda each: (-each[1], each[0]))


@dataclass(frozen=True)
class Search:
    """It is sent to other processes as a dictionary."""

    folder: str
    method: str
    query_encoder: str = ""
    reranker: str = ""

    @property
    def index(self) -> Index:
        return opened(self.folder)

    @property
    def sharpness(self) -> float:
        return 1.0 if self.reranker else SHARPNESS.get(self.method, 1.0)

    def _dense(self, queries: Sequence[str], k: int) -> list[Ranked]:
        from retrieval.engine.encoders import tower

        dense, asked = self.index.dense, [query for query in queries if query.strip()]
        if not dense or not asked or not len(self.index):
            return [[] for _ in queries]
        vectors = tower(self.query_encoder, "query").vectors(asked)
        if vectors.shape[1] != dense.vectors.shape[1]:
            raise Refused("The query encoder does not go with this index: its vectors have another length.")
        found = iter(dense.search(vectors, k))
        return [next(found) if query.strip() else [] for query in queries]

    def _first(self, queries: Sequence[str], k: int) -> list[Ranked]:
        if self.method in SPARSE:
            return self.index.sparse.search(queries, self.method, k)
        if self.method == "dense":
            return self._dense(queries, k)
        sides = self.index.sparse.search(queries, "bm25", max(k, FUSED)), self._dense(queries, max(k, FUSED))
        return [fuse(own, k) for own in zip(*sides, strict=True)]

    def _reranked(self, queries: Sequence[str], k: int) -> list[Ranked]:
        from retrieval.engine.encoders import relevance

        found = [[row for row, _ in own] for own in self._first(queries, max(k, RERANKED))]
        pairs = [(query, x) for query, rows in zip(queries, found, strict=True) for x in self.index.read(rows)]
        scores = iter(relevance(self.reranker, pairs).tolist() if pairs else [])
        return [_sorted([(row, next(scores)) for row in rows])[:k] for rows in found]

    def ranked(self, queries: Sequence[str], k: int) -> list[Ranked]:
        search = self._reranked if self.reranker else self._first
        return [own for some in chunks((query[:MAX_QUERY] for query in queries), BATCH) for own in search(some, k)]

    def hits(self, queries: Sequence[str], k: int) -> list[list[Passage]]:
        ranked = self.ranked(queries, k)
        passages = iter(self.index.read([row for own in ranked for row, _ in own]))
        return [[next(passages) | {"score": score} for _, score in own] for own in ranked]


def hits(spec: dict[str, Any], _channel: object) -> list[list[Passage]]:
    return Search(**spec["search"]).hits(spec["queries"], spec["k"])
