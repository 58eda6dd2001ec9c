"""OpenAssistant's messages, flat or in nested `replies`. Each prompter message, with those before it, is a prompt."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from labeling.formats import fields, native
from labeling.formats.fields import Fields
from labeling.formats.records import Demonstration, Extra, Ranking, Record, Response
from rankloop.errors import Refused
from rankloop.text.decoding import Row

MAX_TURNS = 200


def matches(row: Fields) -> bool:
    return row.has("message_id", "text") or (row.has("message_tree_id") and isinstance(row.peek("prompt"), dict))


@dataclass(slots=True)
class Message:
    line: int
    id: str
    parent: str
    turn: dict[str, Any]
    deleted: bool
    rank: float | None  # 0 is best; it is already merged over rankers
    user_id: str
    model: str
    extra: Extra


def _flatten(line: int, data: Any, parent: str) -> Iterator[Message]:
    row = Fields(data, "A message")
    replies = row.items("replies")
    message = Message(
        line,
        fields.text(row.peek("message_id"), "`message_id`"),
        row.text("parent_id") or parent,
        fields.message({"role": row.take("role"), "content": row.take("text")}),
        row.flag("deleted"),
        row.number("rank"),
        row.name("user_id"),
        row.text("model_name") or ("synthetic" if row.flag("synthetic") else "human"),
        row.data,
    )
    yield message
    for reply in replies:
        yield from _flatten(line, reply, message.id)


class Forest:
    """A reply may come anywhere in a file, so the messages are gathered first."""

    def __init__(self) -> None:
        self.messages: dict[str, Message] = {}

    def add(self, line: int, row: Fields) -> None:
        root = row.data if row.has("message_id") else {**row.take("prompt"), **row.rest()}
        for message in list(_flatten(line, root, "")):
            self.messages.setdefault(message.id, message)

    def _path(self, message: Message) -> list[Message]:
        path = [message]
        while parent := path[-1].parent:
            if parent not in self.messages:
                raise Refused(f"Message {message.id} follows message {parent}, which is not in the file.")
            if len(path) > MAX_TURNS:
                raise Refused(f"Message {message.id} follows more than {MAX_TURNS} others, or itself.")
            path.append(self.messages[parent])
        if message.turn["role"] == "assistant" and (len(path) < 2 or path[1].turn["role"] != "user"):
            raise Refused(f"Message {message.id} is a reply, but to no prompter's message.")
        return path[::-1]

    def read(self, left_out: Counter[str]) -> Iterator[tuple[Row, Record | None]]:
        replies: dict[str, list[Message]] = defaultdict(list)
        # By id, since files list replies best first, which would look like a bias to the first one shown.
        for message in sorted(self.messages.values(), key=lambda message: message.id):
            if message.turn["role"] == "assistant" and not message.deleted:
                replies[message.parent].append(message)
        for message in self.messages.values():
            row, record = Row(message.line, {**message.extra, **message.turn}), None
            try:
                path = self._path(message)
                if any(each.deleted for each in path):
                    left_out["messages marked deleted, or following one"] += 1
                elif message.turn["role"] == "user":
                    record = _record(path, replies[message.id])
            except Refused as error:
                row.problem = str(error)
            if record or row.problem:
                yield row, record


def _record(path: list[Message], replies: list[Message]) -> Record:
    record = Record(fields.prompt([each.turn for each in path]), user_id=path[0].user_id, source="oasst")
    own = Fields(path[-1].extra | ({} if path[-1].rank is None else {"rank": path[-1].rank}))
    record.split, record.extra = fields.split(own.text("split")), own.rest(native.RECORD_NAMES)
    for reply in replies:
        text = reply.turn["content"]
        extra = Fields(reply.extra | ({"user_id": reply.user_id} if reply.user_id else {})).rest(native.RESPONSE_NAMES)
        record.responses.append(Response(text, reply.model, extra=extra))
        if reply.rank == 0 and reply.model == "human" and text.strip():
            record.demonstrations.append(Demonstration(text, labeler=reply.user_id or "oasst"))
    ranks = [None if reply.rank is None else reply.rank + 1 for reply in replies]
    if len(ranks) - ranks.count(None) > 1:
        record.rankings.append(Ranking(native.ranks(ranks, len(ranks)), labeler="oasst"))
    return record
