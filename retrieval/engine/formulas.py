"""The three sparse formulas, each as a sum over shared terms of weight(term, query) * f(count, passage).

tfidf       cosine of the vectors count / max count * log(N / df); the max count cancels
tfidf-log   sum of log(1 + count) * log(N / df)
bm25        Lucene's form
"""

import numpy as np

from rankloop.resampling import Array

K1, B = 1.2, 0.75
BM25, TFIDF, TFIDF_LOG = range(3)  # in the order of options.SPARSE
LEAST_RARITY = 1e-6  # so that a term in every passage still finds them
MOST_COUNTED = 2**16


def rarity(df: Array, passages: int) -> Array:
    return np.maximum(np.log(passages / df), LEAST_RARITY)


def by_passage(formula: int, lengths: Array, norms: Array) -> Array:
    """The x in f: count / (count + x) for bm25, count / x for tfidf."""
    return K1 * (1 - B + B * lengths / np.float32(lengths.mean(dtype=float) or 1)) if formula == BM25 else norms


def by_term(formula: int, df: Array, passages: int, queries: Array, repeats: Array) -> tuple[Array, Array]:
    """For the distinct terms of several queries: their weights, and the most that each can add to a score."""
    if formula == BM25:
        weights = repeats * np.log1p((passages - df + 0.5) / (df + 0.5))
        return weights, weights
    own = rarity(df, passages)
    if formula == TFIDF_LOG:
        return own, own * np.log(MOST_COUNTED)
    unit = repeats * own / np.sqrt(np.bincount(queries, (repeats * own) ** 2))[queries]
    return unit * own, unit
