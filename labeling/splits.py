"""Which split a prompt is in. Only its user ID decides, so the answer is the same in every project and install."""

import hashlib

from labeling.duplicates import normalise
from labeling.formats.records import Messages

POINTS = 10_000


def split_point(user_id: str, messages: Messages) -> int:
    first_turn = next((message["content"] for message in messages if message["role"] == "user"), "")
    key = f"user:{user_id}" if user_id else f"text:{normalise(first_turn)}"
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[:8]) % POINTS


def bounds(validation_share: int, test_share: int) -> dict[str, range]:
    test = POINTS - test_share * POINTS // 100
    validation = test - validation_share * POINTS // 100
    return {"train": range(validation), "validation": range(validation, test), "test": range(test, POINTS)}


def split_at(point: int, validation_share: int, test_share: int) -> str:
    return next(name for name, points in bounds(validation_share, test_share).items() if point in points)
