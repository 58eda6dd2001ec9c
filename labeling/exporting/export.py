"""An export as a stream of bytes: the same for the page, the API and the command."""

import json
import tempfile
import zipfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import NoneType
from typing import Any

from labeling.exporting.pseudonyms import Pseudonyms
from labeling.exporting.records import frozen, keep_fit, records
from labeling.formats import fields
from labeling.formats.selection import Selection
from labeling.formats.writing import FORMATS, MESSAGES
from labeling.models import Project, Snapshot, Split, Status
from rankloop.errors import Refused
from rankloop.text.writers import FILE_TYPES, blocks

DTYPES: dict[type, str] = {str: "string", NoneType: "string", bool: "bool", int: "int64", float: "float64"}


@dataclass
class Export:
    project: Project
    format: str = "native"
    file_type: str = ""  # by default JSON Lines, and Parquet in a folder
    split: str = ""
    everything: bool = False
    names: bool = False
    selection: Selection = field(default_factory=Selection)
    snapshot: Snapshot | None = None
    folder: bool = False  # a file per split and a card, as `datasets` opens them
    judges: bool = False

    def __post_init__(self) -> None:
        if self.format not in FORMATS:
            raise Refused(f"There is no format {self.format!r}; choose from {', '.join(FORMATS)}.")
        self.shape = shape = FORMATS[self.format]
        self.split = fields.split(self.split)
        self.file_type = self.file_type or ("parquet" if self.folder and "parquet" in shape.file_types else "jsonl")
        refusals = {
            f"The {self.format} format can be written as {', '.join(shape.file_types)} only.": (
                self.file_type not in shape.file_types
            ),
            f"The {self.format} format cannot mark labels as unfit, so it never holds all; use native or pairs.": (
                self.everything and not shape.has_status
            ),
            f"Consensus, agreement and best against worst choose pairs, and the {self.format} format has none.": (
                self.selection.chooses_pairs and not shape.has_pairs
            ),
            "Consensus and agreement count only labels that are fit to train on, so they do not go with all.": (
                self.everything and (self.selection.consensus or self.selection.min_agreement)
            ),
            "A snapshot holds only labels that are fit to train on, under pseudonyms.": (
                self.snapshot and (self.everything or self.names)
            ),
        }
        for sentence in filter(refusals.get, refusals):
            raise Refused(sentence)
        self.pseudonyms = Pseudonyms(self.project)
        wanted = frozenset(self.pseudonyms.lookup(name, real=self.names) for name in self.selection.labelers)
        self.selection = replace(self.selection, labelers=wanted)
        self.rows = 0
        self.kinds: dict[str, type] = {}  # of the columns, for a folder's card
        self.left_out: Counter[str] = Counter()

    @property
    def file_name(self) -> str:
        stem = "-".join(
            filter(None, [self.project.slug, self.snapshot.name if self.snapshot else "", self.format, self.split])
        )
        return f"{stem}.{'zip' if self.folder else self.file_type}"

    @property
    def media_type(self) -> str:
        return "application/zip" if self.folder else FILE_TYPES[self.file_type].media_type

    def _rows(self, split: str) -> Iterator[dict[str, Any]]:
        stored = ((record, Status.CURRENT) for record in frozen(self.snapshot, split)) if self.snapshot else None
        in_cells = self.file_type in ("csv", "xlsx") and self.shape.columns.get("prompt") == MESSAGES
        for record, status in stored or records(self.project, split):
            if not self.everything:
                self.left_out.update(keep_fit(record, self.judges and status == Status.CURRENT))
            if not self.names and not self.snapshot:
                self.pseudonyms.apply(record)
            self.selection.filter_labels(record)
            if self.file_type == "parquet" and any(len(message) > 2 for message in record.messages):
                self.left_out["prompts' message fields besides role and content"] += 1
            for row in self.shape.write(record, self.selection):
                self.rows += 1
                if self.folder:
                    self._note_kinds(row)
                yield row | {"prompt": fields.prompt_cell(row["prompt"])} if in_cells else row

    def _note_kinds(self, row: dict[str, Any]) -> None:
        for name, value in row.items():
            if (known := self.kinds.get(name, NoneType)) is NoneType:
                self.kinds[name] = type(value)
            elif value is not None and type(value) is not known:
                self.kinds[name] = object

    def _bytes(self, split: str) -> Iterator[bytes]:
        return FILE_TYPES[self.file_type].write(self._rows(split), self.shape.columns)

    def write_folder(self, folder: Path) -> None:
        files = []
        for split in [self.split] if self.split else Split.values:
            path, before = folder / f"{split}.{self.file_type}", self.rows
            with path.open("wb") as file:
                file.writelines(self._bytes(split))
            if self.rows > before:
                files.append({"split": split, "path": path.name})
            else:
                path.unlink()  # `datasets` refuses an empty split
        configs = json.dumps([{"config_name": "default", "data_files": files}])
        about = f"# {self.project.slug}\n\nThe {self.format} format, exported by Rankloop. {self.shape.summary}\n"
        if self.snapshot:
            about += (
                f"\nSnapshot `{self.snapshot.sha256}`:\n\n```json\n{json.dumps(self.snapshot.card, indent=2)}\n```\n"
            )
        if self.file_type == "jsonl" and self.format in ("native", "pairs"):
            # Left to guess from the first rows, `datasets` fails on a field that only later ones have.
            features = [{"name": name, "dtype": DTYPES.get(kind, "json")} for name, kind in self.kinds.items()]
            configs += f"\ndataset_info: {json.dumps({'features': features})}"
        (folder / "README.md").write_text(f"---\nconfigs: {configs}\n---\n\n{about}")

    def _zipped(self) -> Iterator[bytes]:
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as file:
            self.write_folder(Path(folder))
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                for path in sorted(Path(folder).iterdir()):
                    archive.write(path, path.name)
            yield from blocks(file)

    def __iter__(self) -> Iterator[bytes]:
        return self._zipped() if self.folder else self._bytes(self.split)
