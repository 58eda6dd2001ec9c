"""Which prompts are duplicates, and which of them are held back.

Prompts can be duplicates only within a bucket: the same earlier turns, and the same start of the last turn.
"""

import hashlib
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from os.path import commonprefix
from typing import NamedTuple

import orjson

from labeling.formats.records import Messages

MIN_PREFIX = 200
MIN_SHARE = 0.9
TEMPLATE_PROMPTS = 20
FINAL_PUNCTUATION = " .,;:!?\u2026\u3002\uff01\uff1f\uff0c\u061f\u0964"


def normalise(text: str) -> str:
    folded = " ".join(unicodedata.normalize("NFC", text).casefold().split())
    return folded.rstrip(FINAL_PUNCTUATION) or folded


def fingerprint(messages: Messages, blunt_prefix: int) -> tuple[int, str]:
    """The bucket, and the last turn as it is compared."""
    text = normalise(messages[-1]["content"])
    key = [[message["role"], message["content"]] for message in messages[:-1]], text[: blunt_prefix or MIN_PREFIX]
    return int.from_bytes(hashlib.sha256(orjson.dumps(key)).digest()[:8], signed=True), text


def _ends_a_word(prefix: str, text: str) -> bool:
    following = text[len(prefix)]
    # Chinese and Japanese put no spaces between words; their characters are the wide ones.
    return not (prefix[-1].isalnum() and following.isalnum()) or unicodedata.east_asian_width(following) == "W"


def _near(texts: list[str]) -> Iterator[tuple[str, str]]:
    """Among sorted, distinct texts, the pairs in which one is nearly all of the other, templates aside."""
    span = TEMPLATE_PROMPTS - 1
    shared = [len(commonprefix([first, last])) for first, last in zip(texts, texts[span:], strict=False)]  # noqa: RUF071
    for i, short in enumerate(texts):
        template = max(shared[max(0, i - span) : i + 1], default=0)
        if (own := len(short) - template) >= MIN_PREFIX:
            # Texts that extend it follow it directly, and are fewer than make a template.
            for long in texts[i + 1 : i + 1 + span]:
                if long.startswith(short) and _ends_a_word(short, long) and own >= MIN_SHARE * (len(long) - template):
                    yield short, long


def likeness(texts: Mapping[int, str], blunt_prefix: int) -> Iterator[tuple[list[int], list[list[int]]]]:
    """For one bucket's texts by prompt: each set of equal prompts, with the sets that nearly equal it."""
    equal: dict[str, list[int]] = defaultdict(list)
    for prompt, text in texts.items():
        equal["" if blunt_prefix else text].append(prompt)
    near = defaultdict(list)
    for short, long in _near(sorted(equal)):
        near[short].append(equal[long])
        near[long].append(equal[short])
    return ((prompts, near[text]) for text, prompts in equal.items())


class Verdict(NamedTuple):
    reason: str
    duplicate_of: int | None = None


class Screen:
    """Decides on new prompts in the order they came: the first of its kind that fits under the cap is queued."""

    def __init__(self, cap: int, blunt_prefix: int, queued_by_user: Mapping[str, int]) -> None:
        self.cap, self.blunt_prefix, self.queued_by_user = cap, blunt_prefix, Counter(queued_by_user)
        self.alike: dict[int, list[int]] = {}  # by prompt: the sets that it duplicates, its own first
        self.queued: dict[int, int] = {}  # by set, which its first prompt names: the one that is queued

    def add_bucket(self, texts: Mapping[int, str], already_queued: Iterable[int] = ()) -> None:
        for prompts, near in likeness(texts, self.blunt_prefix):
            self.alike.update(dict.fromkeys(prompts, [each[0] for each in (prompts, *near)]))  # noqa: RUF024
        for prompt in already_queued:
            self.queued.setdefault(self.alike[prompt][0], prompt)

    def decide(self, prompt: int, user_id: str) -> Verdict | None:
        """Why the prompt is held back, if it is."""
        alike = self.alike.get(prompt, [])
        if originals := [self.queued[each] for each in alike if each in self.queued]:
            return Verdict("duplicate", originals[0])
        if user_id and self.queued_by_user[user_id] >= self.cap:
            return Verdict("cap")
        self.queued_by_user[user_id] += 1
        if alike:
            self.queued[alike[0]] = prompt
        return None
