"""Undoing what print adds to a text, and a model would copy: line breaks, page numbers and running heads."""

import re
import unicodedata
from collections import Counter
from itertools import pairwise

NARROWEST = 25  # characters in a column of running text
FULL = 0.7  # a line that was wrapped is at least this share of the longer lines around it
AROUND = 4
LEAST_PAGES = 3  # on which a line must stand to count as running
SOFT_HYPHEN = "\u00ad"
ITEM = re.compile(r"[^\w\s(\[\"'\u201c\u2018$]+\s|\(?(\d{1,3}|[a-z])[.)]\s")
SENTENCE_ENDS = ".!?:\u3002\uff01\uff1f\uff1a\u061f\u0964"


def _is_wide(character: str) -> bool:
    return unicodedata.east_asian_width(character) in ("W", "F")


def _goes_on(line: str, following: str) -> bool:
    """A row of a table or a line of code seldom ends in a word or a comma, or has a small letter after it."""
    if ITEM.match(following) or line[-1] in ";{}":
        return False
    ends_open = line[-1].isalpha() or line[-1] == "," or (_is_wide(line[-1]) and line[-1] not in SENTENCE_ENDS)
    return ends_open or following[0].islower()


def unwrapped(page: str) -> str:
    """Headings, lists and the ends of paragraphs keep their breaks, and so does a sentence that ends with its line."""
    lines = [line.strip() for line in page.splitlines() or [""]]
    widths = [len(line) + (0 if line.isascii() else sum(map(_is_wide, line))) for line in lines]
    parts = []
    for i, (line, following) in enumerate(pairwise(lines)):
        full = widths[i] >= max(NARROWEST, FULL * max(widths[max(0, i - AROUND) : i + AROUND]))
        if line.endswith(SOFT_HYPHEN):
            parts.append(line[:-1])
        elif full and following and _goes_on(line, following):
            # Chinese and Japanese put no spaces between words, and Korean does.
            spaceless = _is_wide(line[-1]) and "HANGUL" not in unicodedata.name(line[-1], "")
            parts += [line, "" if spaceless else " "]
        else:
            parts += [line, "\n"]
    return "".join(parts) + lines[-1].removesuffix(SOFT_HYPHEN)


def without_margins(pages: list[str]) -> list[str]:
    """Takes off a first or last line that counts most pages, or that all have after the cover. That one stays once."""
    lines = [page.strip().splitlines() for page in pages]

    def kind(page: int, edge: int) -> int | str:
        line = lines[page][edge].strip()
        return int(line) - page if line.isdecimal() and len(line) < 6 else line

    for edge in (0, -1):
        kinds = {page: kind(page, edge) for page, own in enumerate(lines) if len(own) > 1}
        for usual, count in Counter(kinds.values()).most_common(1):
            counts_pages = isinstance(usual, int) and 2 * count >= len(kinds)
            if count >= LEAST_PAGES and (counts_pages or all(kinds[page] == usual for page in kinds if page)):
                for page in [page for page in kinds if kinds[page] == usual][not counts_pages :]:
                    del lines[page][edge]
    return list(map("\n".join, lines))
