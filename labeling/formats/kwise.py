"""Formats that rank several answers: UltraFeedback, Nectar, and tables with a column or a row for each answer."""

import re
from statistics import fmean
from typing import Any

from labeling.formats import conversations, native
from labeling.formats.fields import Fields
from labeling.formats.records import Ranking, Record, Response, content_id
from rankloop.errors import Refused
from rankloop.text.rows import fold

NUMBERED = re.compile(r"(response|answer|completion|candidate|output|prediction|text)(\d{1,2}|[a-i])")
TIES = ("tie", "equal", "both", "draw")


def _record(row: Fields, responses: list[Response], ranks: list[Any], ratings: Any = None) -> Record:
    labeler = row.name("labeler", "annotator")
    record = native.read(row, conversations.asked(row) or None)
    native.check_responses(len(responses))
    if record.responses:
        raise Refused("The row has `responses` and other answers beside them; keep one of the two.")
    record.responses = responses
    if len(ranks) - ranks.count(None) > 1:
        record.rankings.append(Ranking(native.ranks(ranks, len(responses)), ratings, labeler=labeler))
    return record


def _lists_objects(row: Fields, name: str) -> bool:
    value = row.peek(name)
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def is_ultrafeedback(row: Fields) -> bool:
    return _lists_objects(row, "completions")


def _aspect_ratings(completion: Fields) -> dict[str, int]:
    """Ratings are strings, and "N/A" where none was given."""
    aspects = completion.peek("annotations")
    found = {}
    for aspect, given in aspects.items() if isinstance(aspects, dict) else ():
        first = given[0] if isinstance(given, list) and given else given
        if isinstance(first, dict) and re.fullmatch(r"[0-9]{1,3}", rating := str(first.get("Rating")).strip()):
            found[aspect] = int(rating)
    return found


def ultrafeedback(row: Fields) -> Record:
    """Ranked by the mean of each completion's ratings; equal means tie."""
    completions = [Fields(each) for each in row.items("completions")]
    native.check_responses(len(completions))  # before each is set against every other
    ratings = [_aspect_ratings(each) or None for each in completions]
    means = [fmean(each.values()) if each else None for each in ratings]
    ranks = [None if own is None else 1 + sum(m is not None and m > own for m in means) for own in means]
    return _record(row, [native.response(each.data) for each in completions], ranks, ratings)


def is_nectar(row: Fields) -> bool:
    return _lists_objects(row, "answers") and any(Fields(each).has("rank") for each in row.peek("answers"))


def _ranked(row: Fields, answers: list[Fields]) -> Record:
    ranked = [(answer.number("rank"), native.response(answer.data)) for answer in answers]
    # Not best first, as such files list them: that would look like a bias to the first one shown.
    ranked.sort(key=lambda each: content_id(each[1].text))
    return _record(row, [response for _, response in ranked], [rank for rank, _ in ranked])


def nectar(row: Fields) -> Record:
    return _ranked(row, [Fields(each) for each in row.items("answers")])


def long_key(row: Fields) -> str | None:
    """A table with a row per answer: those of one prompt and labeler follow one another."""
    if "rank" not in row.keys or not any(map(row.has, conversations.ANSWERS)):
        return None
    about = ("prompt", *conversations.QUESTIONS, "input", "context", "system", "user_id", "labeler", "annotator")
    return content_id([row.peek(name) for name in about])


def long(rows: list[Fields]) -> Record:
    answers = [
        {"text": row.take(*conversations.ANSWERS), "rank": row.take("rank"), "model": row.take("model")} for row in rows
    ]
    # What else differs from row to row belongs to the answer.
    names = {name for row in rows for name in row.data}
    varying = sorted(name for name in names if any(row.data.get(name) != rows[0].data.get(name) for row in rows))
    own = [{name: row.data.pop(name) for name in varying if name in row.data} for row in rows]
    if len(rows) == 1 and answers[0]["rank"] is not None:
        raise Refused("This is the only ranked answer here to its prompt; sort the rows by prompt and labeler.")
    return _ranked(
        rows[0],
        [Fields(answer | Fields(rest).rest(native.RESPONSE_NAMES)) for answer, rest in zip(answers, own, strict=True)],
    )


def numbered(row: Fields) -> list[tuple[str, str]]:
    """The (name, number or letter) of columns such as `response_1` and `Answer B`, in their order."""
    found = [(match[0], match[2]) for match in map(NUMBERED.fullmatch, row.keys) if match and row.has(match[0])]
    return sorted(found, key=lambda each: (len(each[1]), each[1]))


def wide(row: Fields) -> Record:
    columns = numbered(row)
    marks = [mark for _, mark in columns]
    responses = [Response(row.text(name), row.text(f"model{mark}", f"{name}model")) for name, mark in columns]
    ranks: list[Any] = [row.take(f"rank{mark}", f"{name}rank") for name, mark in columns]
    if not any(rank is not None for rank in ranks) and len(columns) == 2 and row.has("winner"):
        winner = re.sub("^(model|response|answer)", "", fold(given := row.text("winner")))
        if winner not in marks and not winner.startswith(TIES):
            raise Refused(f"`winner` must be {marks[0]}, {marks[1]} or tie, not {given[:40]!r}.")
        ranks = [1 if winner not in marks or winner == mark else 2 for mark in marks]
    elif ranks.count(None) == len(ranks) - 1:
        raise Refused("Only one response has a rank; rank at least two, or none.")
    return _record(row, responses, ranks)
