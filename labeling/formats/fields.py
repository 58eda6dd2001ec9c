"""Reading one row's values as people and other tools really write them."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import orjson

from labeling.formats.records import Extra, Messages
from rankloop.errors import Refused
from rankloop.text.clean import parse_json
from rankloop.text.rows import as_text, fold

MAX_NAME = 150
ROLES = {
    **dict.fromkeys(("user", "human", "prompter"), "user"),
    **dict.fromkeys(("assistant", "gpt", "bot", "model", "ai", "function_call"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "observation", "function", "ipython"), "tool"),
}
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev", "eval"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
SPEAKER = re.compile(r"(?:\A\s*|\n\n)(Human|Assistant): ?")
JSON_MESSAGES = re.compile(r"""\s*\[?\s*\{\s*["'](role|from|content)["']""")
LIST_NAMES = frozenset(("responses", "rankings", "demonstrations", "history", "completions", "answers", "tasks"))
TRUE, FALSE = ("true", "yes", "y", "1"), ("false", "no", "n", "0", "")


def is_parts(value: Any) -> bool:
    """Content as OpenAI's API has it: a list of text parts."""
    return (
        isinstance(value, list) and bool(value) and all(isinstance(p, dict) and p.get("type") == "text" for p in value)
    )


def text(value: Any, what: str) -> str:
    if isinstance(value, str):
        return value
    if is_parts(value):
        return "".join(text(part.get("text", part.get("value")), what) for part in value)
    return as_text(value, what)


def number(value: Any, what: str) -> float:
    try:
        if not isinstance(value, bool) and abs(result := float(value)) < 1e18:
            return result
    except (TypeError, ValueError):
        pass
    raise Refused(f"{what} must be a number, not {str(value)[:40]!r}.")


def split(value: str) -> str:
    if value and value.strip().lower() not in SPLITS:
        raise Refused(f"The split must be train, validation or test, not {value[:40]!r}.")
    return SPLITS.get(value.strip().lower(), "")


def _from_cell(name: str, value: Any) -> Any:
    """A table holds a conversation or a list as JSON."""
    if isinstance(value, str) and (JSON_MESSAGES.match(value) or (fold(name) in LIST_NAMES and value.startswith("["))):
        try:
            return parse_json(value)
        except Refused as error:
            raise Refused(f"The cell under `{name[:40]}` looks like a list. {error}") from None
    return value


def prompt_cell(turns: Messages) -> str:
    """A prompt for a table: plain text wherever that reads back as the same prompt."""
    content = turns[0]["content"]
    plain = turns == [{"role": "user", "content": content}] and not (
        JSON_MESSAGES.match(content) or is_transcript(content)
    )
    return content if plain else orjson.dumps(turns).decode()


class Fields:
    """An object whose fields are taken out one by one; the rest is kept as it was."""

    def __init__(self, data: Any, what: str = "The row", cells: bool = False) -> None:
        if not isinstance(data, dict):
            raise Refused(f"{what} must be an object with named fields.")
        self.cells = cells
        self.data: dict[Any, Any] = (
            {name: _from_cell(name, v) for name, v in data.items() if v != ""} if cells else dict(data)
        )
        self.keys = {fold(key): key for key in reversed(data)}

    def has(self, *names: str) -> bool:
        for name in names:  # noqa: SIM110  (all() over a generator shows in an import's profile)
            if self.data.get(self.keys.get(fold(name))) is None:
                return False
        return True

    def peek(self, name: str) -> Any:
        return self.data.get(self.keys.get(fold(name)))

    def take(self, *names: str) -> Any:
        """The first of these fields that has a value."""
        for name in names:
            if (key := self.keys.get(fold(name))) is not None and (value := self.data.pop(key, None)) is not None:
                return value
        return None

    def text(self, *names: str) -> str:
        value = self.take(*names)
        return "" if value is None else text(value, f"`{names[0]}`")

    def name(self, *names: str) -> str:
        if len(value := self.text(*names).strip()) > MAX_NAME:
            raise Refused(f"`{names[0]}` is longer than {MAX_NAME} characters.")
        return value

    def flag(self, name: str) -> bool:
        if (value := self.text(name).strip().lower()) not in TRUE + FALSE:
            raise Refused(f"`{name}` must be true or false, not {value[:40]!r}.")
        return value in TRUE

    def number(self, name: str) -> float | None:
        value = self.take(name)
        return None if value in (None, "") else number(value, f"`{name}`")

    def items(self, *names: str) -> list[Any]:
        value = self.take(*names)
        return [] if value in (None, "") else value if isinstance(value, list) else [value]

    def structure(self, name: str) -> Any:
        """A value that CSV and Parquet hold as JSON text."""
        if isinstance(value := self.take(name), str):
            with suppress(Refused):
                return parse_json(value)
        return value

    def time(self, name: str) -> datetime | None:
        """An ISO 8601 time. Any other spelling stays among the rest, unread."""
        try:
            value = datetime.fromisoformat(self.peek(name))
            value = value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
        except (TypeError, ValueError, OverflowError):
            return None
        self.take(name)
        return value

    def rest(self, reserved: frozenset[str] = frozenset()) -> Extra:
        """What was not taken, under names that do not clash with the export's own."""
        return {f"original_{key}" if fold(key) in reserved else key: value for key, value in self.data.items()}


def message(value: Any) -> dict[str, Any]:
    fields = Fields(value, "A message")
    role = fields.text("role", "from").strip().lower()
    if role not in ROLES:
        raise Refused(f"A message's role must be system, user, assistant or tool, not {role[:40]!r}.")
    content = fields.text("content", "value", "text")
    rest = {name: value for name, value in fields.rest().items() if value is not None}
    return {"role": ROLES[role], "content": content} | rest | ({role: True} if role == "function_call" else {})


def is_transcript(value: Any) -> bool:
    return isinstance(value, str) and bool(SPEAKER.match(value)) and "\n\nAssistant:" in value


def transcript(value: str) -> Messages:
    """hh-rlhf's text. Whatever stands before the first speaker is a system message."""
    system, *parts = SPEAKER.split(value)
    turns = [{"role": ROLES[who.lower()], "content": said} for who, said in zip(parts[::2], parts[1::2], strict=True)]
    return [{"role": "system", "content": system}, *turns] if system.strip() else turns


def messages(value: Any) -> Messages:
    if is_transcript(value):
        turns = transcript(value)
        return turns if turns[-1]["content"].strip() else turns[:-1]  # a prompt ends in an open "Assistant:"
    if isinstance(value, list | dict) and not is_parts(value):
        return [message(each) for each in (value if isinstance(value, list) else [value])]
    return [{"role": "user", "content": text(value, "The prompt")}]


def prompt(value: Any) -> Messages:
    turns = messages(value)
    if not turns or not turns[-1]["content"].strip():
        raise Refused("The prompt is empty.")
    if turns[-1]["role"] not in ("user", "tool"):
        raise Refused(f"The prompt must end with the user's turn, not the {turns[-1]['role']}'s.")
    return turns
