"""The best passages for sparse queries, exactly, without scoring all that match (MaxScore, a block at a time).

A query's terms come in descending order of the most that they can add. Once k passages are in hand, the terms that
together cannot beat the kth start no new candidates, and are only looked up for those that can still get in.
"""

import numpy as np
from numba import njit

from rankloop.resampling import Array
from retrieval.engine.formulas import BM25, TFIDF

BLOCK = 2**14  # passages whose sums stay in a core's cache
SLACK = 1.0001  # on the bounds, for rounding
Postings = tuple[Array, Array, Array, int]  # rows, counts, the formula's x by passage, and the formula

compiled = njit(nogil=True, cache=True, error_model="numpy")


@compiled
def _value(formula: int, count: np.float32, x: np.float32) -> np.float32:
    if formula == BM25:
        return count / (count + x)
    return count / x if formula == TFIDF else np.log1p(count)


@compiled
def _offer(best: Array, scores: Array, row: int, score: float) -> None:
    """Of equal scores, the earlier passage wins."""
    place = len(best)
    while place and (score > scores[place - 1] or (score == scores[place - 1] and row < best[place - 1])):
        place -= 1
        if place + 1 < len(best):
            best[place + 1], scores[place + 1] = best[place], scores[place]
    if place < len(best):
        best[place], scores[place] = row, score


@compiled
def _scan(
    postings: Postings, at: Array, ends: Array, weights: Array, bounds: Array, best: Array, scores: Array
) -> None:
    rows, counts, xs, formula = postings
    sums, found = np.zeros(BLOCK, np.float32), np.empty(BLOCK + 1, np.uint32)
    rest = np.cumsum(bounds[::-1])[::-1] * SLACK
    for base in range(0, len(xs), BLOCK):
        floor, size, own_xs = scores[-1], 0, xs[base:]
        for term in range(len(at)):
            if rest[term] < floor and not size:
                break
            later = rows[at[term] : ends[term]]
            first = np.searchsorted(later, base) if len(later) and later[0] < base else 0
            last = first + np.searchsorted(later[first : first + BLOCK], base + BLOCK)
            own, own_counts, weight = later[first:last], counts[at[term] + first :], weights[term]
            at[term] += last
            if rest[term] >= floor:
                for i in range(len(own)):
                    found[np.uint32(size)] = place = np.uint32(own[i] - base)
                    size += sums[place] == 0
                    sums[place] += weight * _value(formula, np.float32(own_counts[i]), own_xs[place])
                continue
            kept = 0
            for i in range(size):
                found[np.uint32(kept)] = place = found[i]
                hopeful = sums[place] + rest[term] >= floor
                sums[place] *= hopeful
                kept += hopeful
            size = kept
            if 32 * size < len(own):
                for place in found[:size]:
                    j = np.searchsorted(own, base + place)
                    if j < len(own) and own[j] == base + place:
                        sums[place] += weight * _value(formula, np.float32(own_counts[j]), own_xs[place])
            else:
                for i in range(len(own)):
                    place = np.uint32(own[i] - base)
                    if sums[place] > 0:
                        sums[place] += weight * _value(formula, np.float32(own_counts[i]), own_xs[place])
        for place in found[:size]:
            if sums[place] >= scores[-1]:
                _offer(best, scores, base + place, sums[place])
            sums[place] = 0


@compiled
def top(postings: Postings, terms: tuple[Array, ...], cuts: Array, best: Array, scores: Array) -> None:
    """Fills `best` and `scores`, [queries, k]. `terms` is (starts, ends, weights, bounds), which `cuts` divides."""
    for query in range(len(best)):
        own = slice(cuts[query], cuts[query + 1])
        _scan(postings, terms[0][own], terms[1][own], terms[2][own], terms[3][own], best[query], scores[query])
