"""The vectors of a new index. A passage whose title and text the old one has too keeps its vector."""

from typing import Any

import numpy as np
import pyarrow as pa

from rankloop.errors import Refused
from rankloop.ml.process import Channel, growing
from rankloop.resampling import Array
from retrieval.engine import dense
from retrieval.engine.index import Encoders, Index

FIRST_BATCH, LAST_BATCH = 256, 4096  # passages; in a larger batch, more are equally long and share a pass
ITEMS = pa.schema({"title": pa.large_string(), "text": pa.large_string()})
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


def _write_items(new: Index, rows: Array, path: str) -> None:
    """For followers, who have no index."""
    with pa.ipc.new_file(path, ITEMS) as file:
        for start in range(0, len(rows), LAST_BATCH):
            file.write_table(pa.Table.from_pylist(new.read(rows[start : start + LAST_BATCH].tolist()), ITEMS))


def follow(spec: dict[str, Any], channel: Channel) -> None:
    own, items = _tower(spec["encoder"], "passage", channel), pa.ipc.open_file(pa.memory_map(spec["items"])).read_all()
    for part in channel.parts(spec["items"], len(items), growing(FIRST_BATCH, 2, LAST_BATCH)):
        channel.progress("Embedding passages", part.done, len(items))
        part.made = f"vectors-{part.start}.npz"
        np.savez(part.made, vectors=own.vectors(items[part.start : part.end].to_pylist()), revision=str(own.revision))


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
    items = str(new.folder.with_name("passages.arrow"))
    _write_items(new, missing, items)
    for part in channel.parts(items, len(missing), growing(FIRST_BATCH, 2, LAST_BATCH)):
        channel.progress("Embedding passages", part.done, len(missing))
        rows = missing[part.start : part.end]
        # Another host may have another revision of a Hub model in its cache.
        if part.made and (made := np.load(part.made))["revision"] == str(revision):
            vectors[rows] = made["vectors"]
        else:
            vectors[rows] = own.vectors(new.read(rows.tolist()))
    vectors.flush()
    facts = {"embedded": len(missing), "revision": revision}
    if len(new) <= exact_limit:
        return facts
    channel.progress("Building the lists for dense search")
    queries = _tower(encoders.query, "query", channel).vectors(_probes(new))
    return facts | dense.write_lists(np.asarray(vectors), queries, new.folder)
