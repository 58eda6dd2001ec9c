"""Text and JSON from outside, made fit to store. PostgreSQL holds no NUL and no half of a surrogate pair."""

import json
import math
import re
from typing import Any

from rankloop.errors import Refused

MAX_DEPTH = 100
UNSTORABLE = re.compile("[\0\ud800-\udfff]")
TOO_DEEP = f"The JSON is nested more than {MAX_DEPTH} levels deep."


def clean_text(text: str) -> str:
    """Characters that cannot be stored become U+FFFD, on every database alike."""
    if text.isascii() and "\0" not in text:
        return text
    try:
        text.encode()  # faster than the search below
    except UnicodeEncodeError:
        return UNSTORABLE.sub("\ufffd", text)
    return text.replace("\0", "\ufffd")


def clean(value: Any, depth: int = 0) -> Any:
    if isinstance(value, str):
        return clean_text(value)
    if depth > MAX_DEPTH:
        raise Refused(TOO_DEEP)
    if isinstance(value, dict):
        return {clean_text(key): clean(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [clean(item, depth + 1) for item in value]
    if isinstance(value, float) and not math.isfinite(value):  # pandas writes a missing value as NaN
        return None
    return str(value) if isinstance(value, int) and abs(value) >= 2**63 else value


def _without_repeats(items: list[tuple[str, Any]]) -> dict[str, Any]:
    """json would keep the last of two equal keys and say nothing."""
    found: dict[str, Any] = {}
    for key, value in items:
        if key in found:
            raise Refused(f"The key {clean_text(key)[:80]!r} is repeated.")
        found[key] = value
    return found


DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats, strict=False)


def parse_json(text: str | bytes) -> Any:
    try:
        return clean(DECODER.decode(text if isinstance(text, str) else text.decode("utf-8-sig")))
    except RecursionError:
        raise Refused(TOO_DEEP) from None
    except json.JSONDecodeError as error:
        raise Refused(f"This is not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}.") from None
    except ValueError as error:
        raise Refused(f"This is not valid JSON: {error}.") from None
