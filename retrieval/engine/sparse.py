"""Searching the inverted index."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np

from rankloop.resampling import Array
from retrieval.engine import formulas
from retrieval.engine.analysis import analyser
from retrieval.engine.options import SPARSE

Ranked = list[tuple[int, float]]  # passages by their row in the index, best first, with their scores
FILES = ("terms", "starts", "rows", "counts", "lengths", "norms")
BATCH = 64  # queries that one thread takes at a time


def mapped(path: Path) -> Array:
    return np.asarray(np.load(path, mmap_mode="r"))


class Sparse:
    def __init__(self, folder: Path, language: str) -> None:
        self.terms, self.starts, self.rows, self.counts, lengths, norms = (mapped(folder / f"{x}.npy") for x in FILES)
        self.analyser, self.size = analyser(language), len(lengths)
        self._xs = cache(lambda formula: np.array(formulas.by_passage(formula, lengths, norms)))

    def _search(self, queries: Sequence[str], formula: int, k: int) -> list[Ranked]:
        from retrieval.engine.scanning import top  # numba is slow to import

        own = [list(chain.from_iterable(map(self.analyser.hashes, query.split()))) for query in queries]
        hashes = np.fromiter(chain.from_iterable(own), np.uint64)
        terms = np.minimum(np.searchsorted(self.terms, hashes), len(self.terms) - 1)
        keys = np.repeat(np.arange(len(own)), list(map(len, own))) * len(self.terms) + terms
        keys, repeats = np.unique(keys[self.terms[terms] == hashes], return_counts=True)
        owners, terms = np.divmod(keys, len(self.terms))
        starts, ends = self.starts[terms], self.starts[terms + 1]
        weights, bounds = formulas.by_term(formula, ends - starts, self.size, owners, repeats)
        order = np.lexsort((-bounds, owners))
        best, scores = np.full((len(own), k), -1), np.zeros((len(own), k), np.float32)
        top(
            (self.rows, self.counts, self._xs(formula), formula),
            (starts[order], ends[order], weights[order].astype(np.float32), bounds[order]),
            np.searchsorted(owners, np.arange(len(own) + 1)),
            best,
            scores,
        )
        sizes = (best >= 0).sum(1).tolist()
        return [
            list(zip(b[:n], s, strict=False)) for b, s, n in zip(best.tolist(), scores.tolist(), sizes, strict=True)
        ]

    def search(self, queries: Sequence[str], method: str, k: int) -> list[Ranked]:
        """Only passages that share a term with the query."""
        if not len(self.terms):
            return [[] for _ in queries]
        if len(queries) <= BATCH:
            return self._search(queries, SPARSE.index(method), k)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            batches = (queries[start : start + BATCH] for start in range(0, len(queries), BATCH))
            return list(chain.from_iterable(pool.map(lambda batch: self.search(batch, method, k), batches)))
