"""A new version of an index, from the one before it and what has changed. It equals one built from nothing."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankloop.chunks import chunks
from rankloop.errors import Refused
from rankloop.ml.process import Channel
from rankloop.resampling import Array
from retrieval.engine import analysis, embedding, index, postings
from retrieval.engine.cutting import Cutter
from retrieval.engine.index import DOCUMENTS, PASSAGES, Encoders, Index
from retrieval.engine.options import IndexOptions
from retrieval.engine.reading import Document, Files

BATCH_CHARACTERS = 2**24


def _batches(documents: Iterable[Document]) -> Iterator[list[Document]]:
    batch, size = [], 0
    for document in documents:
        batch.append(document)
        if (size := size + len(document.text) + 100) > BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    yield batch


class Build:
    def __init__(self, options: IndexOptions, encoders: Encoders | None, old: Index | None, channel: Channel) -> None:
        self.options, self.encoders, self.old, self.channel = options, encoders, old, channel
        # The old version, then each batch of new documents. A passage's `document` counts through all of them.
        self.tables: list[pa.Table] = []
        self.passages: list[Array] = []
        self.counts: list[Future[postings.Counts]] = []
        self.counter = ThreadPoolExecutor(1)
        self.changes = Counter(dict.fromkeys(("added", "replaced", "unchanged", "deleted", "embedded"), 0))
        self.old_rows = {key: i for i, key in enumerate(old.documents["id"].to_pylist())} if old else {}

    @cached_property
    def _cutter(self) -> tuple[Cutter, int]:
        """With the tokens that the encoder reads, of a title and a passage together."""
        if not self.encoders:
            return Cutter(), 0
        from retrieval.engine.encoders import tower  # torch is slow to import

        own = tower(self.encoders.passage, "passage")
        return Cutter(own.tokenizer.backend_tokenizer), own.max_tokens - len(own.ids([{"text": ""}])[0])

    def _cut(self, documents: list[Document], first_row: int) -> Iterator[tuple[tuple[int, ...], str]]:
        tokens = self.options.passage_tokens
        for row, (_, title, text, pages) in enumerate(documents, first_row):
            (cutter, read), at, last = self._cutter, 0, 0
            room = min(tokens, max(read // 2, read - cutter.count(title))) if read else tokens
            for number, (page, start, end) in enumerate(cutter.cut(text, pages, room), 1):
                own = text[start:end]
                first = last + len(text[at:start].encode())
                at, last, searched = end, first + len(own.encode()), f"{title}\n{own}"
                yield (
                    (row, number, page, start, end, first, last, analysis.digest(searched) if self.encoders else 0),
                    searched,
                )

    def _add(self, documents: list[Document]) -> None:
        found = list(self._cut(documents, sum(map(len, self.tables))))
        self.passages.append(np.array([numbers for numbers, _ in found], PASSAGES))
        columns = list(zip(*documents, strict=True)) or [() for _ in DOCUMENTS]
        self.tables.append(pa.table(list(map(list, columns)), schema=DOCUMENTS))
        analyser = analysis.analyser(self.options.language)
        for some in list(chunks((text for _, text in found), 2**15)) or [[]]:
            if len(self.counts) > 1:
                self.counts[-2].result()  # so that reading never runs far ahead of counting
            self.counts.append(self.counter.submit(postings.count, some, analyser))

    def _changed(self, documents: list[Document], deleted: set[str]) -> list[Document]:
        rows = [self.old_rows[each.id] for each in documents if each.id in self.old_rows]
        before = (
            {x["id"]: Document(**x) for x in self.old.documents.take(rows).to_pylist()} if self.old and rows else {}
        )
        changed = (
            [each for each in documents if each != before.get(each.id) or each.id in deleted] if before else documents
        )
        same = len(documents) - len(changed)
        self.changes.update(added=len(documents) - len(rows), replaced=len(rows) - same, unchanged=same)
        return changed

    def take(self, documents: Iterable[Document], deleted: list[str], recut: bool) -> None:
        """With `recut`, the old version's passages and counts no longer hold, and its documents are read again."""
        gone = {key for key in deleted if key in self.old_rows}
        if self.old and not recut:
            self.tables.append(self.old.documents)
            self.passages.append(self.old.passages)
            self.counts.append(self.counter.submit(postings.read, self.old.folder, len(self.old)))
        self.changes["deleted"] = len(gone)
        for batch in _batches(documents):
            self.channel.check()
            self._add(changed := self._changed(batch, gone))
            gone.update(each.id for each in changed if each.id in self.old_rows)
        self.gone = np.array([self.old_rows[key] for key in gone if not recut], int)
        if self.old and recut:
            before = (Document(**x) for part in self.old.documents.to_batches(1024) for x in part.to_pylist())
            for batch in _batches(each for each in before if each.id not in gone):
                self.channel.check()
                self._add(batch)

    def write(self, folder: Path, same_encoder: bool) -> dict[str, Any]:
        table, passages = pa.concat_tables(self.tables), np.concatenate(self.passages)
        kept = pc.sort_indices(table["id"]).to_numpy()
        kept = kept[~np.isin(kept, self.gone)]
        place = np.full(len(table), -1, np.int32)
        place[kept] = np.arange(len(kept))
        passages["document"] = place[passages["document"]]
        order = np.argsort(passages["document"], kind="stable")[(passages["document"] < 0).sum() :]
        parts, self.counts, self.tables = [each.result() for each in self.counts], [], []
        writing = self.counter.submit(postings.write, parts, order, folder)
        with pa.ipc.new_file(folder / index.DOCUMENTS_FILE, DOCUMENTS) as file:
            file.write_table(table.take(kept))
        np.save(folder / index.PASSAGES_FILE, passages[order])
        writing.result()
        facts = {
            "format_version": index.FORMAT_VERSION,
            "language": self.options.language,
            "analysis": analysis.VERSION,
            "documents": len(kept),
            "passages": len(order),
            "dense": False,
        }
        (folder / index.MANIFEST).write_text(json.dumps(facts))
        if self.encoders:
            old = self.old if same_encoder else None
            more = embedding.write(Index(folder), old, self.encoders, self.options.exact_limit, self.channel)
            self.changes["embedded"] = more.pop("embedded")
            (folder / index.MANIFEST).write_text(json.dumps(facts := facts | more | {"dense": True}))
        return facts


def build(spec: dict[str, Any], channel: Channel) -> dict[str, Any]:
    """`changed` names the settings that are not those of the old version."""
    old, changed = Index(spec["old"]) if spec["old"] else None, set(spec["changed"])
    encoders = Encoders(**spec["encoders"]) if spec["encoders"] else None
    made, files = Build(IndexOptions.parse(spec["options"]), encoders, old, channel), Files(spec, channel)
    for key in set(spec["deleted"]) - made.old_rows.keys():
        files.problem(key, "The corpus has no document with this id.")
    recut = bool(
        changed & {"language", "passage_tokens", "encoder"} or (old and old.facts["analysis"] != analysis.VERSION)
    )
    made.take(files, spec["deleted"], recut)
    if files.problems and not made.changes.total():
        raise Refused("Nothing could be used. {file}: {reason}".format(**files.problems[0]))
    facts = None
    if recut or changed or not old or made.changes.total() > made.changes["unchanged"]:
        channel.progress("Writing the index")
        Path(spec["folder"]).mkdir()
        facts = made.write(Path(spec["folder"]), same_encoder="encoder" not in changed)
    return {"facts": facts, **made.changes, "problem_count": files.problem_count, "problems": files.problems}
