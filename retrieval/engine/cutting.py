"""Cutting a document into passages: at paragraphs, else sentences, else words, and never across a page."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import pairwise
from typing import Any

import regex
from semantic_text_splitter import TextSplitter

from retrieval.engine.analysis import UNSPACED

LONG_WORD = 16  # without a tokenizer, this many characters count as a token at least
UNSPACED_LETTER = regex.compile(f"[{UNSPACED}]")
MAYBE_UNSPACED = re.compile("[\u0e00-\u19ff\u2e80-\U0003ffff]")  # a range is far quicker to look for
# A line break that ends no sentence and starts no list item: a wrapped line, or the end of a heading.
SOFT_BREAK = re.compile(r"""(?<![.!?\u3002\uff01\uff1f\u061f\u2026"\u201d\s])\s++(?![-*#\u2022]|\d+[.)] )""")


def _is_spaced(text: str) -> bool:
    return text.isascii() or not MAYBE_UNSPACED.search(text)


def count_words(text: str) -> int:
    words = len((text if _is_spaced(text) else UNSPACED_LETTER.sub(" x ", text)).split())
    return max(words, len(text) // LONG_WORD)


class Cutter:
    def __init__(self, tokenizer: Any = None) -> None:
        """It counts words, or the tokens of a `tokenizers.Tokenizer`."""
        self.count: Callable[[str], int] = count_words
        if tokenizer:
            own = type(tokenizer).from_str(tokenizer.to_str())
            own.no_truncation()  # its file may ask for either, and every long text would then count the same
            own.no_padding()
            self.count = lambda text: len(own.encode(text, add_special_tokens=False))
        self._splitter = cache(lambda tokens: TextSplitter.from_callback(self.count, tokens))

    def _fits(self, text: str, tokens: int) -> bool:
        if len(text) > LONG_WORD * tokens:
            return False
        # Most rows are short and plain, and their spaces are quicker to count than their words.
        plain = self.count is count_words and _is_spaced(text) and text.isprintable()
        return (plain and text.count(" ") < tokens) or self.count(text) <= tokens

    def _spans(self, text: str, tokens: int) -> Iterator[tuple[int, int]]:
        if self._fits(whole := text.strip(), tokens):
            if whole:
                yield (start := len(text) - len(text.lstrip())), start + len(whole)
            return
        # The splitter prefers any line break to the end of a sentence. The copy has the same offsets.
        joined = SOFT_BREAK.sub(lambda found: " " * len(found[0]), text) if "\n" in text else text
        for start, part in self._splitter(tokens).chunk_indices(joined):
            own = text[start : start + len(part)]
            if own == part or self.count(own) <= tokens:
                yield start, start + len(part)
            else:  # to this tokenizer, the line breaks are more tokens than the spaces were
                yield from ((start + i, start + i + len(x)) for i, x in self._splitter(tokens).chunk_indices(own))

    def cut(self, text: str, pages: list[int], tokens: int) -> Iterator[tuple[int, int, int]]:
        """(page, start, end), in characters. `pages` holds where each page starts; without any, the page is 0."""
        for page, (first, last) in enumerate(pairwise([*(pages or [0]), len(text)]), bool(pages)):
            for start, end in self._spans(text[first:last], tokens):
                yield page, first + start, first + end
