"""Files of queries, and of which documents are relevant to each."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rankloop.errors import Refused
from rankloop.text import decoding, squad
from rankloop.text.clean import clean, parse_json
from rankloop.text.rows import Reader, as_text, fold
from rankloop.text.tables import ABOVE_HEADER

QUERY_TEXT = ("text", "query", "question", "claim", "prompt", "input")
QUERY_ID, DOCUMENT_ID = ("queryid", "qid", "query"), ("corpusid", "docid", "documentid", "document")
ANSWERS = ("answers", "answer", "label", "reference")
QUOTED = re.compile(r"""(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')""")
LIST_CELL = re.compile(rf"\[\s*+(?:{QUOTED.pattern}[\s,]*+)*+\]")
TREC_LINE = re.compile(r"(\S+)\s+\S+\s+(\S+)\s+(-?\d+)\s*")


@dataclass
class Query:
    id: str
    text: str
    answers: list[str] = field(default_factory=list)
    relevant: dict[str, float] = field(default_factory=dict)  # the gain of each document


def _rows(path: Path, name: str, main: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    for row in Reader(path, name, lambda column: fold(column) in main):
        if row.problem and row.problem != ABOVE_HEADER:
            raise Refused(f"{name}, line {row.line}: {row.problem}")
        if not row.problem:
            data = row.data if isinstance(row.data, dict) else {"text": row.data}
            yield f"{name}, line {row.line}", {fold(key): value for key, value in data.items()}


def _field(row: dict[str, Any], names: tuple[str, ...], where: str) -> str:
    return as_text(next((row[name] for name in names if row.get(name) is not None), None), f"{where}: `{names[0]}`")


def _listed(given: Any) -> list[Any]:
    """A table's cell holds a list as JSON, or as Python or NumPy prints one."""
    if isinstance(given, dict):  # as `datasets` has SQuAD's
        given = given.get("text")
    if isinstance(given, str) and LIST_CELL.fullmatch(given):
        with suppress(Refused):
            return parse_json(given)
        with suppress(SyntaxError, ValueError):
            return clean([ast.literal_eval(each) for each in QUOTED.findall(given)])
    return given if isinstance(given, list) else [given]


def queries(path: Path, name: str) -> list[Query]:
    """Rows of `_id`, `text` and perhaps `answers`; plain lines; or SQuAD's articles, which hold their own judgments."""
    found: list[Query] = []
    for where, row in _rows(path, name, QUERY_TEXT):
        if squad.is_article(row):
            found += [Query(*asked, {own.id: 1}) for own in squad.paragraphs(row) for asked in own.questions]
            continue
        given: Any = next((row[x] for x in ANSWERS if row.get(x) not in (None, "")), [])
        answers = [as_text(each, f"{where}: an answer") for each in _listed(given)]
        key = _field({"number": len(found) + 1} | row, ("id", "queryid", "qid", "number"), where)
        found.append(Query(key.strip(), _field(row, QUERY_TEXT, where), answers))
    if len({query.id for query in found}) < len(found) or not found:
        raise Refused(f"{name} has {'two queries with the same id' if found else 'no queries'}.")
    return found


def _judgments(path: Path, name: str) -> Iterator[tuple[str, str, float]]:
    with path.open("rb") as file, decoding.unpacked(file) as stream:
        is_trec = TREC_LINE.fullmatch(stream.readline(1000).decode("utf-8-sig", "replace"))
    for where, row in _rows(path, "" if is_trec else name, DOCUMENT_ID):
        if is_trec and (line := TREC_LINE.fullmatch(row["text"])):
            yield line[1], line[2], float(line[3])
            continue
        gain = _field({"one": 1} | row, ("score", "relevance", "rel", "label", "one"), where).strip()
        if not re.fullmatch(r"-?\d+([.,]\d{1,2})?([eE][+-]?\d{1,2})?", gain):
            raise Refused(f"{where}: the score must be a number, not {gain[:40]!r}.")
        yield (
            _field(row, QUERY_ID, where).strip(),
            _field(row, DOCUMENT_ID, where).strip(),
            float(gain.replace(",", ".")),
        )


def judge(asked: list[Query], path: Path, name: str) -> list[Query]:
    """The queries that have a relevant document in this file: BEIR's table, or TREC's four columns."""
    judged = {query.id: Query(query.id, query.text, query.answers) for query in asked}
    for key, document, gain in _judgments(path, name):
        if key not in judged:
            raise Refused(f"{name} judges the query {key[:40]!r}, which the file of queries does not have.")
        if gain > 0:
            judged[key].relevant[document] = gain
    return [query for query in judged.values() if query.relevant]
