"""How good a search is. Documents are ranked by their best passage."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from retrieval.engine import answers
from retrieval.engine.search import Search

DEPTH = 100  # documents
TOPS = (1, 5, 20)
MOST_PASSAGES = 6400


def _discounted(gains: Sequence[float]) -> float:
    return sum(gain / math.log2(place + 2) for place, gain in enumerate(gains[:10]))


def accuracies(right: Sequence[bool]) -> dict[str, float]:
    return {f"top_{k}": float(any(right[:k])) for k in TOPS}


def of_documents(found: Sequence[str], relevant: dict[str, float]) -> dict[str, float]:
    gains = [relevant.get(key, 0) for key in found]
    return {
        "ndcg_10": _discounted(gains) / _discounted(sorted(relevant.values(), reverse=True)),
        **{f"recall_{k}": sum(map(bool, gains[:k])) / len(relevant) for k in (10, DEPTH)},
        **accuracies(list(map(bool, gains))),
    }


def means(rows: Sequence[dict[str, float]]) -> dict[str, float]:
    columns = defaultdict(list)
    for name, value in (item for row in rows for item in row.items()):
        columns[name].append(value)
    return {name: fmean(values) for name, values in columns.items()}


def _documents(search: Search, queries: list[str], passages: int) -> list[list[str]]:
    """Where a few long documents fill the list, it is made longer. A reranker sees only the first list."""
    ranked = search.ranked(queries, passages)
    found = [list(dict.fromkeys(search.index.document_ids([row for row, _ in own]))) for own in ranked]
    short = [i for i, own in enumerate(ranked) if len(own) == passages and len(found[i]) < DEPTH]
    if short and passages < MOST_PASSAGES and not search.reranker:
        for i, longer in zip(short, _documents(search, [queries[i] for i in short], 4 * passages), strict=True):
            found[i] = list(dict.fromkeys(found[i] + longer))
    return found


def measure(spec: dict[str, Any], _channel: object) -> dict[str, float]:
    """By judged documents; or, for queries that have only answers, by whether a passage holds one."""
    search, queries = Search(**spec["search"]), spec["queries"]
    texts = [query["text"] for query in queries]
    if queries[0]["relevant"]:
        found = _documents(search, texts, DEPTH)
        return means([of_documents(own, query["relevant"]) for query, own in zip(queries, found, strict=True)])
    pairs = zip(queries, search.hits(texts, max(TOPS)), strict=True)
    return means([accuracies([answers.holds(x["text"], query["answers"]) for x in own]) for query, own in pairs])
