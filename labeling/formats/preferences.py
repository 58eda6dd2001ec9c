"""Formats that hold a chosen and a rejected answer: TRL, hh-rlhf, OpenAI, ShareGPT, Alpaca, and our own pairs."""

from os.path import commonprefix
from typing import Any

from labeling.formats import conversations, fields, native
from labeling.formats.fields import Fields
from labeling.formats.records import Messages, Ranking, Record, Response, content_id
from rankloop.errors import Refused

CHOSEN = ("chosen", "chosen_messages", "chosen_response", "preferred_output")
REJECTED = ("rejected", "rejected_messages", "rejected_response", "non_preferred_output")
DIFFER_EARLY = "The chosen and the rejected conversation differ before their last turn, so they share no prompt."


def matches(row: Fields) -> bool:
    return any(map(row.has, CHOSEN + REJECTED))


def _dialogue(value: Any, alone: bool) -> Messages | None:
    """The value as a whole conversation, if it is more than a reply. `alone` is for a row without a prompt."""
    if fields.is_transcript(value) or (alone and isinstance(value, str) and "\n\nHuman: " in value):
        return fields.transcript(value)
    return fields.messages(value) if isinstance(value, list) and len(value) > 1 and not fields.is_parts(value) else None


def _common_start(chosen: str, rejected: str) -> tuple[Messages, list[Any]]:
    """TRL's implicit prompt: the whole words with which two texts begin."""
    shared = commonprefix([chosen, rejected])  # noqa: RUF071
    shared = shared[: max(shared.rfind(" "), shared.rfind("\n"), 0)].rstrip()
    if not shared:
        raise Refused("The row has no `prompt`, and the chosen and the rejected text do not start alike.")
    return fields.messages(shared), [text[len(shared) :] for text in (chosen, rejected)]


def _sides(row: Fields) -> tuple[Messages, list[Response]]:
    values = [row.take(*CHOSEN), row.take(*REJECTED)]
    if row.cells:  # an empty cell is an empty answer
        values = ["" if value is None else value for value in values]
    turns = conversations.asked(row)
    chosen, rejected = (_dialogue(value, alone=not turns) for value in values)
    if chosen and rejected:
        if chosen[:-1] != rejected[:-1]:
            raise Refused(DIFFER_EARLY)
        # A prompt beside whole conversations usually repeats their start; otherwise they go on from it.
        repeated = chosen[0]["role"] != "assistant"
        system = [turn for turn in turns[:1] if turn["role"] == "system" != chosen[0]["role"]]
        turns = conversations.with_system(row, (system if repeated else turns) + chosen[:-1])
        values = [chosen[-1], rejected[-1]]
    elif not turns:
        turns, values = _common_start(fields.text(values[0], "`chosen`"), fields.text(values[1], "`rejected`"))
    return turns, [
        conversations.reply(value, f"`{side}`") for value, side in zip(values, ("chosen", "rejected"), strict=True)
    ]


def group_key(row: Fields) -> str | None:
    """Our own pairs of one ranking follow one another, and are read as that ranking."""
    return key if isinstance(key := row.peek("ranking_id"), str) and key.startswith("rl_") and matches(row) else None


def read(rows: list[Fields]) -> Record:
    beaten_by: dict[tuple[str, str, bool], int] = {}
    found: dict[tuple[str, str, bool], tuple[Response, Any]] = {}
    for row in rows:
        turns, responses = _sides(row)
        tie = row.flag("tie")
        for response, side in zip(responses, ("chosen", "rejected"), strict=True):
            response.model = row.text(f"{side}_model")
            ratings = row.structure(f"{side}_ratings")
            key = response.text, response.model, side == "rejected" and response == responses[0] and len(rows) == 1
            found.setdefault(key, (response, ratings if isinstance(ratings, dict) else None))
            beaten_by[key] = beaten_by.get(key, 0) + (side == "rejected" and not tie)
    record = native.record(row, turns)
    # Not chosen first: that would look like a bias to the first one shown.
    keys = sorted(found, key=lambda key: content_id(record.uid, key))
    record.responses = [found[key][0] for key in keys]
    ratings = [found[key][1] for key in keys]
    row.take("k")
    ranks, all_bad = native.ranks([1 + beaten_by[key] for key in keys], len(keys)), row.flag("all_bad")
    label = native.label_fields(row, "ranking_id")
    record.rankings.append(Ranking(ranks, ratings if any(ratings) else None, all_bad=all_bad, **label))
    return record
