"""Reading one row's values as people and other tools really write them."""

from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

from labeling.formats.records import Extra, Messages
from rankloop.errors import Refused

MAX_NAME = 150
ROLES = {
    **dict.fromkeys(("user", "human", "prompter"), "user"),
    **dict.fromkeys(("assistant", "gpt", "bot", "model", "ai"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "observation", "function", "ipython"), "tool"),
}
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev", "eval"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
TRUE, FALSE = ("true", "yes", "y", "1"), ("false", "no", "n", "0", "")


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    """`User ID `, `user-id` and `userId` are all `userid`."""
    return "".join(filter(str.isalnum, name.casefold()))


def text(value: Any, what: str) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bool | int | float):
        # A column of ids with a gap in it comes out of pandas as 7.0.
        return str(int(value) if isinstance(value, float) and value.is_integer() else value).lower()
    if isinstance(value, list) and value and all(isinstance(p, dict) and p.get("type") == "text" for p in value):
        return "".join(text(part.get("text", part.get("value")), what) for part in value)
    raise Refused(f"{what} is missing." if value is None else f"{what} must be text.")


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


class Fields:
    """An object whose fields are taken out one by one; the rest is kept as it was."""

    def __init__(self, data: Any, what: str = "The row") -> None:
        if not isinstance(data, dict):
            raise Refused(f"{what} must be an object with named fields.")
        self.data = dict(data)
        self.keys = {fold(key): key for key in reversed(data)}

    def has(self, *names: str) -> bool:
        return all(self.peek(name) is not None for name in names)

    def peek(self, name: str) -> Any:
        return self.data.get(self.keys.get(fold(name), name))

    def take(self, *names: str) -> Any:
        """The first of these fields that has a value."""
        for name in names:
            if (value := self.data.pop(self.keys.get(fold(name), name), None)) is not None:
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
    return {"role": ROLES[role], "content": content} | {k: v for k, v in fields.rest().items() if v is not None}


def messages(value: Any) -> Messages:
    if isinstance(value, list | dict):
        return [message(each) for each in (value if isinstance(value, list) else [value])]
    return [{"role": "user", "content": text(value, "The prompt")}]


def prompt(value: Any) -> Messages:
    turns = messages(value)
    if not turns or not turns[-1]["content"].strip():
        raise Refused("The prompt is empty.")
    if turns[-1]["role"] not in ("user", "tool"):
        raise Refused(f"The prompt must end with the user's turn, not the {turns[-1]['role']}'s.")
    return turns
