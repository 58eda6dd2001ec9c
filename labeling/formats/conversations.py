"""Formats that hold a conversation and one answer to it: TRL, ShareGPT, Alpaca, Dolly, and plain tables."""

from typing import Any

from labeling.formats import fields, native
from labeling.formats.fields import Fields
from labeling.formats.records import Demonstration, Messages, Record, Response
from rankloop.errors import Refused
from rankloop.text.rows import fold

CONVERSATIONS = ("messages", "conversations", "conversation")
QUESTIONS = ("instruction", "question", "query")
ANSWERS = ("completion", "response", "output", "answer", "demonstration")
# In a table's header, these show that it is the header.
MAIN_NAMES = frozenset(map(fold, ("prompt", "prompts", "input", "chosen", "message_id", *CONVERSATIONS, *QUESTIONS)))


def _history(row: Fields) -> Messages:
    turns = []
    for pair in row.items("history"):
        if not isinstance(pair, list) or len(pair) != 2:
            raise Refused("`history` must be a list of [question, answer] pairs.")
        for role, value in zip(("user", "assistant"), pair, strict=True):
            turns.append({"role": role, "content": fields.text(value, "A turn of `history`")})
    return turns


def _asked(row: Fields) -> Messages:
    if (value := row.take("prompt", "prompts", *CONVERSATIONS)) is not None:
        return fields.messages(value)
    if isinstance(given := row.peek("input"), dict) and "messages" in given:  # OpenAI's
        row.data.update(row.take("input"))
        return fields.messages(row.data.pop("messages"))
    parts = [row.text(*QUESTIONS), row.text("input"), row.text("context")]
    return [{"role": "user", "content": "\n\n".join(filter(None, parts))}] if parts[0] or parts[1] else []


def with_system(row: Fields, turns: Messages) -> Messages:
    if turns and turns[0]["role"] != "system" and (system := row.text("system", "system_prompt")):
        return [{"role": "system", "content": system}, *turns]
    return turns


def asked(row: Fields) -> Messages:
    """The conversation so far, under whichever names the row has it; empty if it has none."""
    turns = _asked(row)
    return with_system(row, _history(row) + turns) if turns else []


def reply(value: Any, what: str) -> Response:
    """A text, a message, or a list of one message."""
    if not isinstance(value, list | dict) or fields.is_parts(value):
        return Response(fields.text(value, what))
    turns = fields.messages(value if isinstance(value, list) else [{"role": "assistant"} | value])
    if len(turns) != 1 or turns[0]["role"] != "assistant":
        raise Refused(f"{what} must be one message of the assistant's.")
    rest = Fields(turns[0])
    rest.take("role")
    return Response(rest.text("content"), extra=rest.rest(native.RESPONSE_NAMES))


def read(row: Fields) -> Record:
    """A prompt, and its answer as a demonstration if there is one."""
    turns = asked(row)
    if not turns and not row.keys.keys().isdisjoint(["prompt", *QUESTIONS]):
        raise Refused("The prompt is empty.")
    if not turns:
        found = ", ".join(name[:40] for name, value in list(row.data.items())[:12] if value is not None) or "no values"
        raise Refused(f"The row has no `prompt`; it has {found}. Map the column that holds it to `prompt`.")
    value = row.take(*ANSWERS)
    if value is None and len(turns) > 1 and turns[-1]["role"] == "assistant":
        value = turns.pop()
    answer = None if value is None else reply(value, "The answer")
    if answer and (str(row.peek("label")).lower() == "false" or not answer.text.strip()):
        # KTO marks an answer that is not to be learned.
        record = native.record(row, turns)
        answer.extra |= row.rest(native.RESPONSE_NAMES)
        record.responses.append(answer)
        return record
    if not answer:
        return native.read(row, turns)
    labeler = row.name("labeler", "annotator")  # before the rest of the row is taken
    record = native.read(row, turns)
    extra = Fields(answer.extra).rest(native.LABEL_NAMES)
    record.demonstrations.append(Demonstration(answer.text, labeler=labeler, extra=extra))
    return record
