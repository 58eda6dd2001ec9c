"""Making the inverted index. It holds raw counts, so the formula is chosen at query time."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from rankloop.resampling import Array
from retrieval.engine import formulas
from retrieval.engine.analysis import Analyser


@dataclass
class Counts:
    terms: Array  # their hashes, ascending
    matrix: sparse.csr_array  # [passages, terms]


def _rows(columns: Array, starts: Array, width: int) -> sparse.csr_array:
    parts = np.ones(len(columns), np.uint16), columns.astype(np.int32, copy=False), starts.astype(np.int32)
    return sparse.csr_array(parts, shape=(len(starts) - 1, width))


def count(texts: Sequence[str], analyser: Analyser) -> Counts:
    """[passages, words] times [words, terms]: Python sees each distinct word once, and no occurrence of it."""
    # Half of the distinct words are another with a capital or a comma, and neither changes its terms.
    words = pc.ascii_split_whitespace(pc.ascii_lower(pa.array(texts, pa.string())))
    coded = pc.ascii_trim(words.flatten(), '.,;:!?()[]"').dictionary_encode()
    found = list(map(analyser.hashes, coded.dictionary.to_pylist()))
    terms, columns = np.unique(np.fromiter(chain.from_iterable(found), np.uint64), return_inverse=True)
    by_word = _rows(columns, np.cumsum([0, *map(len, found)]), len(terms))
    return Counts(terms, _rows(coded.indices.to_numpy(), words.offsets.to_numpy(), len(found)) @ by_word)


def read(folder: Path, passages: int) -> Counts:
    terms, counts, rows, starts = (np.load(folder / f"{name}.npy") for name in ("terms", "counts", "rows", "starts"))
    starts = starts.astype(sparse.get_index_dtype(maxval=len(rows)))
    return Counts(terms, sparse.csc_array((counts, rows.view(np.int32), starts), (passages, len(terms))).tocsr())


def write(parts: list[Counts], order: Array, folder: Path) -> None:
    """Of all the parts' passages, those in `order`. The result does not depend on how they were divided into parts."""
    terms = np.unique(np.concatenate([part.terms for part in parts]))
    blocks = []
    while parts:  # each is freed once it is used
        own = (part := parts.pop(0)).matrix
        columns = np.searchsorted(terms, part.terms).astype(np.int32)[own.indices]
        blocks.append(sparse.csr_array((own.data, columns, own.indptr), shape=(own.shape[0], len(terms))))
    matrix = sparse.vstack(blocks, format="csr")
    del blocks, own, part, columns
    matrix = matrix[order]
    by_term = matrix.tocsc()
    del matrix
    used = np.diff(by_term.indptr) > 0
    starts = by_term.indptr[np.append(used, True)]

    def summed(values: Array, weights: Array) -> Array:
        return sparse.csc_array((values, by_term.indices, starts), shape=(len(order), len(weights))) @ weights

    counts, rarity = by_term.data.astype(np.float32), formulas.rarity(np.diff(starts), len(order)).astype(np.float32)
    arrays = {
        "terms": terms[used],
        "starts": starts.astype(np.int64),
        "rows": by_term.indices.astype(np.uint32),
        "counts": by_term.data,
        "lengths": summed(counts, np.ones_like(rarity)),
        "norms": np.sqrt(summed(np.square(counts, out=counts), rarity**2)),
    }
    for name, array in arrays.items():
        np.save(folder / name, array)
