"""From text in any script to terms. A term is kept as a 64-bit hash, so an index opens without reading a vocabulary."""

import hashlib
import re
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import pairwise

import regex
import Stemmer

# An index that was made under another version is counted anew at its next build.
VERSION = f"1, Snowball {Stemmer.version()}"
STOP_WORDS = frozenset(
    "a an and are as at be but by for if in into is it no not of on or such that the their then there these they "  # noqa: SIM905
    "this to was will with".split()
)
# The stemmers of other scripts. The first is used unless the corpus is in another of them.
STEMMERS = {
    "ARABIC": ("arabic", "persian"),
    "ARMENIAN": ("armenian",),
    "CYRILLIC": ("russian", "serbian"),
    "DEVANAGARI": ("hindi", "nepali"),
    "GREEK": ("greek",),
    "HEBREW": ("none", "yiddish"),
    "TAMIL": ("tamil",),
}
# Scripts that put no spaces between words, and Korean, which glues particles on. They are indexed by pairs of letters.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
WORD = regex.compile(rf"(?V1)([[{UNSPACED}]&&[\p{{L}}\p{{M}}\p{{N}}]]+)|([[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED}]]+)")
# Accents and vowel points that writers often leave off, invisible characters, and the Arabic stretching stroke.
OPTIONAL = regex.compile(
    r"(?V1)(?<=[\p{Latin}\p{Greek}\p{Arabic}\p{Hebrew}\u0640\u0435])\p{Mn}+|[\p{Cf}--\u200b]|\u0640"
)
ASCII_WORD = re.compile("()([a-z0-9]+)")  # the same within ASCII; `regex` gives up the GIL at every call
POSSESSIVE = re.compile(r"(?<=\w)['\u2019]s\b")
LETTER, HAN = regex.compile(r"\X"), regex.compile(r"\p{Han}")
DIGIT = re.compile(r"\d")  # those that `int` knows; `regex` has a later Unicode
# The article, alone or after and, by, like, so or for; or "and" alone. Then the endings, in the order they come off.
ARABIC_PREFIX = regex.compile("^(?:(?:[وبكف]?ال|لل)(?=..)|و(?=...))")
ARABIC_SUFFIXES = ("ها", "ان", "ات", "ون", "ين", "يه", "ه", "ي")  # noqa: RUF001
SPELLINGS: dict[int, int | str] = {
    **{katakana: katakana - 0x60 for katakana in range(0x30A1, 0x30F7)},
    **str.maketrans("\u0649\u06cc\u06a9\u0629\u0671", "\u064a\u064a\u0643\u0647\u0627"),  # yeh, kaf, teh marbuta, alef
    **str.maketrans({"\u0131": "i", "\u00f8": "o", "\u0142": "l", "\u0111": "d", "\u00e6": "ae", "\u0153": "oe"}),
}


def fold(text: str) -> str:
    """One spelling for all that differ only in case, width, accents or the like."""
    if text.isascii():
        return text.lower()
    bare = OPTIONAL.sub("", unicodedata.normalize("NFKD", unicodedata.normalize("NFKC", text).casefold()))
    return DIGIT.sub(lambda found: str(int(found[0])), unicodedata.normalize("NFC", bare).translate(SPELLINGS))


def _arabic_stem(word: str) -> str:
    """Light stemming, as in Lucene. Snowball's gives a noun another stem when it has the article."""
    word = ARABIC_PREFIX.sub("", word)
    for suffix in ARABIC_SUFFIXES:
        word = word.removesuffix(suffix) if len(word) >= len(suffix) + 2 else word
    return word


class Analyser:
    def __init__(self, language: str) -> None:
        chosen = {script: language if language in names else names[0] for script, names in STEMMERS.items()}
        # Latin words in a corpus of another script are mostly English.
        chosen["LATIN"] = "english" if language in chosen.values() and language != "serbian" else language
        self.stop_words = STOP_WORDS if language == "english" else frozenset()
        self.stemmers = {
            script: _arabic_stem if name == "arabic" else Stemmer.Stemmer(name, 0).stemWord
            for script, name in chosen.items()
            if "none" not in (name, language)
        }
        self.hashes = lru_cache(2**19)(self._hashes)

    def terms(self, text: str) -> Iterator[str]:
        text = POSSESSIVE.sub("", fold(text))
        for unspaced, word in (ASCII_WORD if text.isascii() else WORD).findall(text):
            if unspaced:
                letters = LETTER.findall(unspaced)
                yield from map("".join, pairwise(letters))
                yield from letters if len(letters) == 1 else filter(HAN.match, letters)
            elif word not in self.stop_words:
                stemmer = self.stemmers.get(unicodedata.name(word[0], "").partition(" ")[0])
                yield stemmer(word) if stemmer else word

    def _hashes(self, word: str) -> tuple[int, ...]:
        """Of the terms in some text between spaces. No term spans a space, so each distinct word is analysed once."""
        if word.isascii() and word.isalnum() and word.islower():
            stemmer = word[0].isalpha() and self.stemmers.get("LATIN")
            return () if word in self.stop_words else (digest(stemmer(word) if stemmer else word),)
        return tuple(map(digest, self.terms(word)))


def digest(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest())


analyser = cache(Analyser)
