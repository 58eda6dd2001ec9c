"""The documents in a build's files. What cannot be read is named, and stops nothing else."""

import shutil
import stat
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from rankloop.errors import Refused
from rankloop.ml.process import Channel
from rankloop.text import decoding, documents, squad
from rankloop.text.clean import clean_text
from rankloop.text.rows import Reader, as_text, fold
from rankloop.text.tables import ABOVE_HEADER

ROW_TYPES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet", ".xlsx")
# By field, the names that a row may have for it; the first that it has counts.
FIELDS = {
    "id": ("id", "docid", "documentid"),
    "title": ("title",),
    "text": ("text", "contents", "content", "passage", "context", "body"),
}
MAX_ID, MAX_TITLE = 1000, 500
LISTED = 1000  # problems


class Document(NamedTuple):
    id: str
    title: str
    text: str
    pages: list[int]


@lru_cache(64)
def _columns(names: tuple[str, ...]) -> list[str | None]:
    folded = {fold(name): name for name in reversed(names)} | ({"id": "_id"} if "_id" in names else {})
    return [next((folded[each] for each in own if each in folded), None) for own in FIELDS.values()]


def _from_row(data: Any, default_id: str) -> Iterator[Document]:
    if squad.is_article(data) and data["paragraphs"]:
        yield from (Document(each.id, each.title, each.text, []) for each in squad.paragraphs(data))
        return
    if not isinstance(data, dict):
        raise Refused("The row must be an object with `_id`, `title` and `text`.")
    columns = _columns(tuple(data))
    key, title, text = ["" if (value := data.get(x)) is None else as_text(value, x) for x in columns]
    # Some of BEIR's documents have only a title. But where the field itself is missing, it has another name.
    if not columns[2] or not (text := text if text.strip() else title).strip():
        raise Refused("The row has no `text`.")
    yield Document(key.strip() or default_id, title, text, [])


def _unpack(archive: zipfile.ZipFile, member: zipfile.ZipInfo, copy: Path) -> str:
    """Returns what is wrong with the member, if anything."""
    if stat.S_ISLNK(member.external_attr >> 16):
        return "In its archive, the file is a link to another, which is not followed."
    if member.filename and 0 <= member.header_offset < 2**40:
        with suppress(*decoding.ZIP_ERRORS), archive.open(member) as packed, copy.open("wb") as file:
            shutil.copyfileobj(packed, file)
            return ""
    return "In its archive, the file is encrypted or damaged."


class Files:
    def __init__(self, spec: dict[str, Any], channel: Channel) -> None:
        self.files = [(name, Path(path)) for name, path in spec["files"]]
        self.encoding, self.channel = spec["encoding"], channel
        self.problems: list[dict[str, Any]] = []
        self.problem_count = 0
        self.seen: dict[str, int] = {}
        self.done, self.total = 0, sum(path.stat().st_size for _, path in self.files)

    def problem(self, name: str, reason: str, line: int | None = None) -> None:
        self.problem_count += 1
        if self.problem_count <= LISTED:
            self.problems.append({"file": name, "line": line, "reason": reason})

    def __iter__(self) -> Iterator[Document]:
        for name, path in self.files:
            self.channel.check()
            self._advance(0)
            yield from self._file(name, path, unpack=True)
            self.done += path.stat().st_size

    def _advance(self, position: int) -> None:
        self.channel.progress("Reading documents", min(self.total, self.done + position), self.total)

    def _admit(self, document: Document) -> bool:
        if len(document.id) > MAX_ID:
            raise Refused(f"The id is longer than {MAX_ID:,} characters.")
        if document.id not in self.seen:
            self.seen[document.id] = hash(document.text)
            return True
        if self.seen[document.id] != hash(document.text):
            raise Refused(f"An earlier document has the id {document.id[:80]!r} and another text; that one is used.")
        return False

    def _file(self, name: str, path: Path, unpack: bool) -> Iterator[Document]:
        suffix = decoding.suffix(name)
        try:
            if suffix in ROW_TYPES:
                yield from self._rows(name, path)
            elif suffix == ".zip" and unpack:
                yield from self._archive(path)
            else:
                read = documents.read(path, name, self.encoding)
                if read.warning:
                    self.problem(name, read.warning)
                if self._admit(document := Document(name, read.title[:MAX_TITLE], read.text, read.pages)):
                    yield document
        except Refused as error:
            self.problem(name, str(error))

    def _rows(self, name: str, path: Path) -> Iterator[Document]:
        reader, number = Reader(path, name, lambda column: fold(column) in FIELDS["text"], self.encoding), 0
        for row in (each for each in reader if each.problem != ABOVE_HEADER):
            if not (number := number + 1) % 10_000:
                self._advance(reader.position)
            try:
                if row.problem:
                    raise Refused(row.problem)
                for each in filter(self._admit, _from_row(row.data, f"{name}:{number}")):
                    yield each if len(each.title) <= MAX_TITLE else each._replace(title=each.title[:MAX_TITLE])
            except Refused as error:
                self.problem(name, str(error), row.line)
        if not number:
            raise Refused("The file has no rows.")

    def _archive(self, path: Path) -> Iterator[Document]:
        """Its members' names are only ever ids: each is unpacked to the same temporary file."""
        with documents.archive(path, decoding.MAX_UNPACKED_BYTES) as archive, tempfile.TemporaryDirectory() as folder:
            named = ((clean_text(each.filename).replace("\\", "/"), each) for each in archive.infolist())
            files = [(x.removeprefix("./"), each) for x, each in named if x[-1:] != "/" and not documents.is_hidden(x)]
            if not files:
                raise Refused("The archive has no files.")
            for name, member in files:
                self.channel.check()
                if problem := _unpack(archive, member, copy := Path(folder, "member")):
                    self.problem(name, problem)
                else:
                    yield from self._file(name, copy, unpack=False)
