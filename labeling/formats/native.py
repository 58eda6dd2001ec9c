"""Rankloop's own format: lossless, one prompt a line."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from labeling.formats import fields
from labeling.formats.fields import Fields
from labeling.formats.records import MAX_K, Demonstration, Label, Ranking, Record, Response, Status
from rankloop.errors import Refused
from rankloop.evidence import Passage
from rankloop.text.clean import parse_json
from rankloop.text.rows import fold

MAX_RESPONSES = 1000
MAX_RANKED = 100
MAX_PASSAGES = 999
STATUSES = frozenset(Status)


def _names(names: str) -> frozenset[str]:
    return frozenset(map(fold, names.split()))


RECORD_NAMES = _names(
    "prompt_id prompt user_id source split held_back released report evidence responses rankings demonstrations tasks"
)
RESPONSE_NAMES = _names("text model sampling seed finish_reason passages corpus_version")
LABEL_NAMES = _names(
    "ranking_id demonstration_id labeler status seconds guidelines_version created_at "
    "ranks ratings shown all_bad comment text"
)


def _own_id(row: Fields, name: str) -> str:
    """An id that an export of ours gave. Any other is one more unknown field."""
    return row.text(name)[3:] if re.fullmatch("rl_[0-9a-f]{32}", str(row.peek(name))) else ""


def _whole(row: Fields, name: str, limit: int) -> int | None:
    value = row.peek(name)
    return row.take(name) if type(value) is int and 0 <= value < limit else None


def check_responses(count: int) -> None:
    if count > MAX_RESPONSES:
        raise Refused(f"A prompt may have {MAX_RESPONSES:,} responses, and this has {count:,}.")


def response(value: Any) -> Response:
    if not isinstance(value, dict):
        return Response(fields.text(value, "A response"))
    row = Fields(value)
    numbered = isinstance(numbers := row.peek("passages"), list) and all(type(each) is int for each in numbers)
    passages, corpus_version = row.take("passages") if numbered else None, row.text("corpus_version")
    return Response(
        fields.text(row.take("text", "content", "response", "answer"), "A response's `text`"),
        row.text("model"),
        row.take("sampling"),
        _whole(row, "seed", 2**63),
        row.text("finish_reason"),
        row.rest(RESPONSE_NAMES),
        passages,
        corpus_version,
    )


def label_fields(row: Fields, id_name: str) -> dict[str, Any]:
    """What rankings and demonstrations share. Takes the rest of the row, so it comes last."""
    known = str(row.peek("status")).lower() in STATUSES
    return {
        "labeler": row.name("labeler", "annotator"),
        "uid": _own_id(row, id_name),
        "status": row.text("status").lower() if known else "current",
        "seconds": row.number("seconds"),
        "guidelines_version": _whole(row, "guidelines_version", 2**31),
        "created_at": row.time("created_at"),
        "extra": row.rest(LABEL_NAMES),
    }


def ranks(values: list[Any], count: int) -> list[int | None]:
    if len(values) != count:
        raise Refused(f"A ranking has {len(values)} ranks for {count} responses; use null for an unranked one.")
    numbers = [None if value in (None, "") else fields.number(value, "A rank") for value in values]
    given = [value for value in numbers if value is not None]
    if not 2 <= len(given) <= MAX_RANKED:
        raise Refused(f"A ranking must rank from 2 to {MAX_RANKED} responses, and one ranks {len(given)}.")
    if min(given) < 1:
        raise Refused("Ranks start at 1, the best, and one is lower.")
    whole = all(value.is_integer() for value in given)  # averaged ranks such as 1.5 keep their order only
    return [None if value is None else int(value) if whole else 1 + sum(g < value for g in given) for value in numbers]


def _places(values: Any, count: int) -> bool:
    valid = isinstance(values, list) and all(type(place) is int and 0 <= place < count for place in values)
    return valid and len(set(values)) == len(values)


def ranking(value: Any, count: int) -> Ranking:
    row = Fields({"ranks": value} if isinstance(value, list) else value, "A ranking")
    order, ratings, shown = ranks(row.items("ranks"), count), row.items("ratings"), row.items("shown")
    if ratings and (len(ratings) != count or not all(isinstance(each, dict | None) for each in ratings)):
        raise Refused("`ratings` must hold an object or null for each response.")
    if shown and not (_places(shown, count) and sorted(shown) == [i for i, rank in enumerate(order) if rank]):
        raise Refused("`shown` must list the place of each ranked response once, counting from 0.")
    all_bad, comment = row.flag("all_bad"), row.text("comment")
    return Ranking(order, ratings or None, shown or None, all_bad, comment, **label_fields(row, "ranking_id"))


def demonstration(value: Any) -> Demonstration:
    row = Fields(value if isinstance(value, dict) else {"text": value})
    if not (text := row.text("text")).strip():
        raise Refused("A demonstration is empty.")
    return Demonstration(text, **label_fields(row, "demonstration_id"))


def evidence(row: Fields) -> list[Passage]:
    """A text, or a list of texts or of objects with `text`. Anything else under that name is one more unknown field."""
    if not (given := row.peek("evidence")):
        if given is not None:
            row.take("evidence")
        return []
    if isinstance(given, str) and given.startswith(('[{"', '["', "[]")):  # from a table
        with suppress(Refused):
            given = parse_json(given)
    passages = [{"text": x} if isinstance(x, str) else x for x in (given if isinstance(given, list) else [given])]
    if not all(isinstance(each, dict) and isinstance(each.get("text"), str) for each in passages):
        return []
    if len(passages) > MAX_PASSAGES:
        raise Refused(f"A prompt may have {MAX_PASSAGES} passages of evidence, and this has {len(passages):,}.")
    row.take("evidence")
    return passages


def record(row: Fields, prompt: Any) -> Record:
    """A record with what any format may say about a prompt."""
    _own_id(row, "prompt_id")  # it follows from the messages and the user ID
    about = row.name("user_id"), row.name("source"), fields.split(row.text("split"))
    return Record(fields.prompt(prompt), *about, evidence=evidence(row))


def read(row: Fields, prompt: Any = None) -> Record:
    """Other formats pass the prompt that they found, and have the rest of the row read as native."""
    result = record(row, prompt or row.take("prompt"))
    result.responses = [response(each) for each in row.items("responses")]
    check_responses(count := len(result.responses))
    result.rankings = [ranking(each, count) for each in row.items("rankings")]
    result.demonstrations = [demonstration(each) for each in row.items("demonstrations")]
    if isinstance(tasks := row.peek("tasks"), list) and all(_places(t, count) and len(t) <= MAX_K for t in tasks):
        result.tasks = row.take("tasks")
    result.held_back = row.text("held_back")  # an import decides that anew, by its project's rules
    result.released, result.report = row.flag("released"), row.text("report")
    result.extra = row.rest(RECORD_NAMES)
    return result


def _set(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None and value != "" and value is not False}


def _label(label: Label, id_name: str) -> dict[str, Any]:
    return {
        id_name: f"rl_{label.uid}",
        "labeler": label.labeler,
        "status": label.status,
        **_set(seconds=label.seconds, guidelines_version=label.guidelines_version, created_at=label.created_at),
        **label.extra,
    }


def write(record: Record) -> Iterator[dict[str, Any]]:
    yield {
        "prompt_id": f"rl_{record.uid}",
        "prompt": record.messages,
        "user_id": record.user_id or None,
        "source": record.source or None,
        "split": record.split,
        "held_back": record.held_back or None,
        **_set(released=record.released, report=record.report, evidence=record.evidence or None),
        "responses": [
            {"text": r.text, "model": r.model or None}
            | _set(sampling=r.sampling, seed=r.seed, finish_reason=r.finish_reason)
            | (_set(passages=r.passages, corpus_version=r.corpus_version) if r.passages is not None else {})
            | r.extra
            for r in record.responses
        ],
        "rankings": [
            {"ranks": r.ranks}
            | _label(r, "ranking_id")
            | _set(ratings=r.ratings, shown=r.shown, all_bad=r.all_bad, comment=r.comment)
            for r in record.rankings
        ],
        "demonstrations": [{"text": d.text} | _label(d, "demonstration_id") for d in record.demonstrations],
        "tasks": record.tasks or [],
        **record.extra,
    }
