"""Keeping secrets out of what is logged and printed, whichever library wrote the text."""

import logging
import os
import re
from functools import cache

# Tokens, and the secrets of sign-in, invitation and reset links, are 64 hexadecimal digits.
SHAPES = re.compile(r"[0-9a-f]{64,}|(?<=://)[^\s/:]*:[^\s/]+(?=@)")
SECRET_NAMES = re.compile("SECRET|TOKEN|PASSWORD|_KEY$")
SHORTEST = 12  # a shorter value may be a word, and hiding a word everywhere would give it away


@cache
def _given() -> list[str]:
    return [value for name, value in os.environ.items() if SECRET_NAMES.search(name) and len(value) >= SHORTEST]


def redact(text: str) -> str:
    for value in _given():
        text = text.replace(value, "***")
    return SHAPES.sub("***", text)


class Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))
