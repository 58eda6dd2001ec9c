"""Maximum inner product search: exact, or through FAISS's inverted lists with the best candidates scored exactly."""

import math
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from rankloop.resampling import Array
from retrieval.engine.sparse import Ranked, mapped

VECTORS, LISTS = "vectors.npy", "lists.npy"
SCORES_AT_ONCE = 2**25
SPARE = 3  # times k candidates come from the lists, whose vectors have one byte a number
WANTED_RECALL = 0.99


def _best(rows: Array, scores: Array, k: int) -> Ranked:
    if len(scores) > k:
        high = scores >= np.partition(scores, -k)[-k]
        rows, scores = rows[high], scores[high]
    order = np.lexsort((rows, -scores))[:k]
    return list(zip(rows[order].tolist(), scores[order].tolist(), strict=True))


def exact(vectors: Array, queries: Array, k: int) -> list[Ranked]:
    rows, size = np.arange(len(vectors)), max(1, SCORES_AT_ONCE // max(1, len(vectors)))
    return [_best(rows, own, k) for i in range(0, len(queries), size) for own in queries[i : i + size] @ vectors.T]


def approximate(vectors: Array, lists: Any, queries: Array, k: int) -> list[Ranked]:
    candidates = (rows[rows >= 0] for rows in lists.search(queries, SPARE * k)[1])
    return [_best(rows, vectors[rows] @ query, k) for query, rows in zip(queries, candidates, strict=True)]


def recall(found: list[Ranked], truth: list[Ranked]) -> float:
    """A passage that ties with the last true one counts as true."""
    pairs = zip(found, truth, strict=True)
    return sum(score >= own[-1][1] - 1e-4 for hits, own in pairs for _, score in hits) / sum(map(len, truth))


def write_lists(vectors: Array, queries: Array, folder: Path) -> dict[str, Any]:
    """Probe as few lists as give the wanted recall@10 on these queries. Returns what was measured."""
    import faiss  # slow to import

    size, width = max(1, min(round(2 * math.sqrt(len(vectors))), len(vectors) // 40)), vectors.shape[1]
    lists: Any = faiss.index_factory(width, f"IVF{size},SQ8", faiss.METRIC_INNER_PRODUCT)
    lists.cp.max_points_per_centroid, lists.cp.min_points_per_centroid = 64, 1
    lists.train(vectors)
    lists.add(vectors)
    truth, lists.nprobe = exact(vectors, queries, 10), min(8, size)
    while (found := recall(approximate(vectors, lists, queries, 10), truth)) < WANTED_RECALL and lists.nprobe < size:
        lists.nprobe = min(size, lists.nprobe * 3 // 2)
    np.save(folder / LISTS, faiss.serialize_index(lists))
    return {"recall": found, "lists": size, "probes": lists.nprobe}


class Dense:
    def __init__(self, folder: Path, has_lists: bool) -> None:
        self.vectors = mapped(folder / VECTORS)
        self.stored: Any = mapped(folder / LISTS) if has_lists else None

    @cached_property
    def lists(self) -> Any:
        import faiss

        return faiss.deserialize_index(self.stored)

    def search(self, queries: Array, k: int) -> list[Ranked]:
        if self.stored is None:
            return exact(self.vectors, queries, k)
        return approximate(self.vectors, self.lists, queries, k)
