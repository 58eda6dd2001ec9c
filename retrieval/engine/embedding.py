"""The vectors of a new index. A passage whose title and text the old one has too keeps its vector."""

from typing import Any

import numpy as np

from rankloop.errors import Refused
from rankloop.ml.process import Channel
from rankloop.resampling import Array
from retrieval.engine import dense
from retrieval.engine.index import Encoders, Index

FIRST_BATCH, LAST_BATCH = 256, 4096  # passages; in a larger batch, more are equally long and share a pass
PROBES, PROBE_WORDS = 1000, 8  # recall is measured on the openings of passages, asked as queries


def _tower(location: str, side: str, channel: Channel) -> Any:
    from retrieval.engine.encoders import tower  # torch is slow to import, and a deletion needs none

    (own := tower(location, side)).get_input_embeddings().register_forward_pre_hook(channel.check)
    return own


def _probes(new: Index) -> list[str]:
    rows = np.random.default_rng(0).choice(len(new), min(PROBES, len(new)), replace=False)
    return [" ".join(each["text"].split()[:PROBE_WORDS])[:100] for each in new.read(rows.tolist())]


def _sources(new: Index, old: Index | None) -> Array:
    """For each passage its row in the old index, or -1."""
    if not old or not old.dense or not len(old):
        return np.full(len(new), -1)
    order = np.argsort(hashes := old.passages["hash"])
    found = order[np.minimum(np.searchsorted(hashes[order], new.passages["hash"]), len(old) - 1)]
    return np.where(hashes[found] == new.passages["hash"], found, -1)


def write(new: Index, old: Index | None, encoders: Encoders, exact_limit: int, channel: Channel) -> dict[str, Any]:
    sources, revision = _sources(new, old), old and old.facts.get("revision")
    before = old.dense.vectors if old and old.dense else np.empty((0, 0))
    if (sources >= 0).all() and before.shape[1]:
        width = before.shape[1]
    else:
        own = _tower(encoders.passage, "passage", channel)
        width = own.vectors([{"text": "?"}]).shape[1]
        if _tower(encoders.query, "query", channel).vectors(["?"]).shape[1] != width:
            raise Refused("The two encoders do not go together: their vectors differ in length.")
        if revision != (revision := own.revision):  # the Hub has a new version of the model
            sources[:] = -1
    vectors = np.lib.format.open_memmap(new.folder / dense.VECTORS, "w+", np.float32, (len(new), width))
    kept, missing = np.flatnonzero(sources >= 0), np.flatnonzero(sources < 0)
    for start in range(0, len(kept), LAST_BATCH):
        rows = kept[start : start + LAST_BATCH]
        vectors[rows] = before[sources[rows]]
    done, size = 0, FIRST_BATCH
    while done < len(missing):
        channel.progress("Embedding passages", done, len(missing))
        rows = missing[done : done + size]
        vectors[rows] = own.vectors(new.read(rows.tolist()))
        done, size = done + size, min(2 * size, LAST_BATCH)
    vectors.flush()
    facts = {"embedded": len(missing), "revision": revision}
    if len(new) <= exact_limit:
        return facts
    channel.progress("Building the lists for dense search")
    queries = _tower(encoders.query, "query", channel).vectors(_probes(new))
    return facts | dense.write_lists(np.asarray(vectors), queries, new.folder)
