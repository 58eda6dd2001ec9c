"""Searching a corpus and measuring a search, for the page, the API and the commands."""

import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from rankloop import storage
from rankloop.catalog import services as catalog
from rankloop.catalog.models import Kind
from rankloop.errors import Refused
from rankloop.evidence import Passage
from rankloop.ml import resident
from retrieval import corpora
from retrieval.engine.options import MAX_HITS, METHODS, SPARSE
from retrieval.models import Corpus, Version

if TYPE_CHECKING:
    from retrieval.engine.index import Index

T = TypeVar("T")


def methods(version: Version) -> tuple[str, ...]:
    return METHODS if version.encoders else SPARSE


def reranker_location(name: str, scopes: catalog.Scopes) -> str:
    return name and catalog.resolve(name, scopes, Kind.REWARD).location


def plan(version: Version, method: str = "auto", reranker: str = "") -> dict[str, str]:
    """The fields of a retrieval.engine.search.Search. The reranker is given by its location."""
    method = ("hybrid" if version.encoders else "bm25") if method in ("", "auto") else method
    if method not in METHODS:
        raise Refused(f"The methods are {', '.join(METHODS)}.")
    if method not in methods(version):
        raise Refused(f"The corpus {version.corpus.name} has no encoder, which {method} search needs; give it one.")
    query_encoder = "" if method in SPARSE else storage.local(version.locations["query"])
    found = {"folder": str(storage.fetch(version.path)), "method": method}
    return found | {"query_encoder": query_encoder, "reranker": storage.local(reranker)}


def on_current(corpus: Corpus, work: Callable[[Version], T]) -> T:
    """Again, if a build replaces the version between reading its row and opening its folder."""
    while True:
        version = corpora.current(corpus)
        try:
            return work(version)
        except (FileNotFoundError, Refused):
            if corpus.current == version:
                raise


def opened(corpus: Corpus) -> "Index":
    from retrieval.engine import index  # numpy and pyarrow are slow to import

    return on_current(corpus, lambda version: index.opened(str(storage.fetch(version.path))))


def _call(corpus: Corpus, target: str, spec: dict[str, Any], method: str, reranker: str) -> Any:
    def work(version: Version) -> Any:
        own = spec | {"search": plan(version, method, reranker)}
        if own["search"]["method"] in SPARSE and not reranker:
            return pkgutil.resolve_name(target)(own, None)
        return resident.call(target, own)

    return on_current(corpus, work)


def search(corpus: Corpus, queries: Sequence[str], method: str, k: int, reranker: str = "") -> list[list[Passage]]:
    if not 1 <= k <= MAX_HITS:
        raise Refused(f"k must be from 1 to {MAX_HITS:,}.")
    return _call(corpus, "retrieval.engine.search:hits", {"queries": list(queries), "k": k}, method, reranker)


def measure_files(
    corpus: Corpus, queries: Path, judged: Path | None, wanted: Sequence[str], reranker: str
) -> dict[str, Any]:
    """By the wanted methods, or by all that the corpus has."""
    from retrieval.engine import judgments

    asked = judgments.queries(queries, queries.name)
    asked = judgments.judge(asked, judged, judged.name) if judged else asked
    if not (asked := [query for query in asked if query.relevant or query.answers]):
        raise Refused("No query has a relevant document or an answer; give a file of judgments too.")
    documents = list({key for query in asked for key in query.relevant})
    if (missing := set(documents) - opened(corpus).known(documents)) and len(missing) == len(documents):
        raise Refused(f"The corpus has none of the judged documents, such as {min(missing)!r}.")
    spec, wanted = {"queries": list(map(asdict, asked))}, wanted or methods(corpora.current(corpus))
    found = {method: _call(corpus, "retrieval.engine.quality:measure", spec, method, reranker) for method in wanted}
    return {"queries": len(asked), "missing": len(missing), "methods": found}
