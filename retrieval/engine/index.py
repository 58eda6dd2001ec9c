"""A version of an index: a folder that never changes. Opening it maps its files, so it outlives their deletion."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankloop.errors import Refused
from rankloop.evidence import Passage
from retrieval.engine.dense import Dense
from retrieval.engine.sparse import Sparse, mapped

FORMAT_VERSION = 1
MANIFEST, DOCUMENTS_FILE, PASSAGES_FILE = "index.json", "documents.arrow", "passages.npy"
# In the order of their ids. `pages` holds the character at which each page starts.
DOCUMENTS = pa.schema(
    {"id": pa.large_string(), "title": pa.large_string(), "text": pa.large_string(), "pages": pa.list_(pa.int32())}
)
# In the order of their documents. `start` and `end` count characters of its text, `first` and `last` bytes. The
# hash of title and text, by which a vector is found again, is 0 where there is no encoder.
PASSAGES = np.dtype(
    [*((name, "<i4") for name in ("document", "number", "page", "start", "end", "first", "last")), ("hash", "<u8")]
)


@dataclass(frozen=True)
class Encoders:
    """Where the passage encoder and the query encoder are; the same place for most."""

    passage: str
    query: str


class Index:
    def __init__(self, folder: str | Path) -> None:
        self.folder = folder = Path(folder)
        self.facts: dict[str, Any] = json.loads((folder / MANIFEST).read_text())
        if self.facts["format_version"] > FORMAT_VERSION:
            raise Refused("This index was made by a later version of Rankloop; upgrade to use it.")
        self.documents = pa.ipc.open_file(pa.memory_map(str(folder / DOCUMENTS_FILE))).read_all()
        self.passages = mapped(folder / PASSAGES_FILE)
        self.sparse = Sparse(folder, self.facts["language"])
        self.dense = Dense(folder, "recall" in self.facts) if self.facts["dense"] else None

    def __len__(self) -> int:
        return len(self.passages)

    def document_ids(self, rows: Sequence[int]) -> list[str]:
        return self.documents["id"].take(self.passages["document"][list(rows)]).to_pylist()

    def read(self, rows: Sequence[int]) -> list[Passage]:
        own, texts = self.passages[list(rows)], self.documents["text"]
        ids, titles = (self.documents[name].take(own["document"]).to_pylist() for name in ("id", "title"))
        return [
            {
                "document_id": key,
                "passage_id": f"{key}#{number}",
                "title": title,
                "page": page or None,
                "start": start,
                "end": end,
                "text": str(texts[document].as_buffer()[first:last], "utf-8"),
            }
            for key, title, (document, number, page, start, end, first, last, _) in zip(
                ids, titles, own.tolist(), strict=True
            )
        ]

    def listed(self, containing: str, skip: int, limit: int) -> tuple[int, list[dict[str, Any]]]:
        """How many documents have this in their id or title, and some of them."""
        rows = np.arange(len(self.documents))
        if containing:
            matches = (pc.match_substring(self.documents[x], containing, ignore_case=True) for x in ("id", "title"))
            rows = np.flatnonzero(pc.or_(*matches).to_numpy())
        shown, owners = rows[skip : skip + limit], self.passages["document"]
        sizes = np.searchsorted(owners, shown + 1) - np.searchsorted(owners, shown)
        found = self.documents.select(["id", "title", "pages"]).take(shown).to_pylist()
        return len(rows), [
            x | {"pages": len(x["pages"]), "passages": int(n)} for x, n in zip(found, sizes, strict=True)
        ]

    def known(self, ids: Sequence[str]) -> set[str]:
        own = self.documents["id"]
        return set(own.filter(pc.is_in(own, pa.array(ids, own.type))).to_pylist())


opened = lru_cache(4)(Index)
