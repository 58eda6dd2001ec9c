"""One pass over the files of an import: their records, and a report of the rows that were rejected."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from labeling.duplicates import Screen, fingerprint
from labeling.formats import fields, native, reading
from labeling.formats.records import Record
from labeling.models import Project
from rankloop.errors import Refused
from rankloop.ranks import pairs
from rankloop.text import decoding
from rankloop.text.rows import Reader
from rankloop.uploads import File

PREVIEW_ROWS, PREVIEW_RECORDS = 200, 8
Rejected = dict[str, Any]  # file, line, reason, and the row itself


@dataclass
class Options:
    split: str = ""  # for rows that name none
    strict: bool = False
    mapping: dict[str, str] = field(default_factory=dict)
    encoding: str = ""

    def __post_init__(self) -> None:
        self.split = fields.split(self.split)
        if self.encoding:
            decoding.check_encoding(self.encoding)


class Pass:
    def __init__(self, files: list[File], options: Options, reject: Callable[[Rejected], object]) -> None:
        known = reading.is_main_column(options.mapping)
        self.files, self.readers = files, [Reader(file.path, file.name, known, options.encoding) for file in files]
        self.options, self.reject = options, reject
        self.size = sum(reader.size for reader in self.readers)
        self.position = self.usable = self.rejected = 0
        self.first_problem = ""
        self.left_out: Counter[str] = Counter()

    def __iter__(self) -> Iterator[Record]:
        before = 0
        for file, reader in zip(self.files, self.readers, strict=True):
            try:
                for row, record in reading.records(reader, self.options.mapping, self.left_out):
                    self.position = before + reader.position
                    if record:
                        self.usable += 1
                        record.split = record.split or self.options.split or file.split
                        yield record
                    else:
                        self.rejected += 1
                        name = f"{reader.name}, sheet {row.sheet}" if row.sheet else reader.name
                        self.first_problem = self.first_problem or f"{name}, line {row.line}: {row.problem}"
                        self.reject({"file": name, "line": row.line, "reason": row.problem, "row": row.data})
            except Refused as error:
                raise Refused(f"{reader.name}: {error}") from None
            before += reader.size

    def check(self) -> None:
        """After the pass: refuse an import that has nothing to give, or that is strict and has a bad row."""
        if not self.usable:
            raise Refused(f"No row can be used. {self.first_problem or 'There are none.'}")
        if self.rejected and self.options.strict:
            raise Refused(
                f"Nothing was stored, since {self.rejected:,} of the rows cannot be used. {self.first_problem}"
            )


def preview(file: File, options: Options) -> dict[str, Any]:
    """The first rows as an import would read them, and the names of the columns that can be mapped."""
    rows = list(
        islice(Reader(file.path, file.name, reading.is_main_column(options.mapping), options.encoding), PREVIEW_ROWS)
    )
    columns = {name: None for row in rows if isinstance(row.data, dict) for name in row.data}
    found = islice(reading.records(rows, options.mapping, Counter()), PREVIEW_RECORDS)
    shown = [
        {"line": row.line, "problem": row.problem, "record": record and next(native.write(record))}
        for row, record in found
    ]
    return {"columns": list(columns)[:200], "rows": shown}


def dry_run(rows: Pass, project: Project) -> dict[str, Any]:
    """What the files hold, and how much of it the project's rules would hold back were it empty."""
    counts: Counter[str] = Counter(dict.fromkeys(("rankings", "comparisons", "demonstrations"), 0))
    users: dict[str, str] = {}
    buckets: dict[int, dict[int, str]] = defaultdict(dict)
    for record in rows:
        if record.uid not in users:
            bucket, text = fingerprint(record.messages, project.duplicate_prefix)
            buckets[bucket][len(users)] = text
            users[record.uid] = record.user_id
        counts["rankings"] += len(record.rankings)
        counts["comparisons"] += sum(len(pairs(ranking.ranks)) for ranking in record.rankings)
        counts["demonstrations"] += len(record.demonstrations)
    rules = Screen(project.user_cap, project.duplicate_prefix, {})
    for texts in buckets.values():
        rules.add_bucket(texts)
    held_back = sum(rules.decide(number, user) is not None for number, user in enumerate(users.values()))
    return {"prompts": len(users), **counts, "held_back": held_back, "left_out": dict(rows.left_out)}
