import math
import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from retrieval.engine import postings, scanning
from retrieval.engine.analysis import analyser, digest
from retrieval.engine.index import Index
from retrieval.engine.options import SPARSE


@pytest.mark.parametrize(
    ("method", "scores"), [("tfidf", [0.9604, 0.2448]), ("tfidf-log", [1.2069, 0.2810]), ("bm25", [0.7396, 0.2474])]
)
def test_the_formulas(indexed, method, scores):
    hits = indexed({"1": "red red fox", "2": "red owl", "3": "blue owl owl owl"}).search("red fox", method)
    assert [hit["document_id"] for hit in hits] == ["1", "2"]
    assert [hit["score"] for hit in hits] == pytest.approx(scores, abs=1e-4)


@pytest.mark.parametrize("method", SPARSE)
def test_no_filler_no_error_and_a_term_that_is_everywhere(indexed, method):
    two = indexed({"a": "the fox of old", "b": "the fox"})
    assert [two.search(query, method) for query in ("", "?!", "the of", "zebra")] == [[]] * 4
    assert len(two.search("fox", method, k=10)) == 2
    assert len(indexed({"only": "fox"}).search("foxes", method)) == 1
    assert indexed({"no terms": "the ?"}).search("fox", method) == []


FOUND = {
    "北京": "我喜欢北京烤鸭",
    "鸭": "我喜欢北京烤鸭",
    "iPhone": "新款ｉＰｈｏｎｅ手机",
    "コーヒー": "毎朝ｺｰﾋｰを飲む",
    "서울": "나는 서울에서 산다",
    "กรุงเทพ": "ฉันอยู่ที่กรุงเทพมหานคร",
    "مدرسه": "ذهبت إلى المَدْرَسَةِ",
    "احمد": "قال أحمـــد",
    "1984": "عام ١٩٨٤",
    "שלום": "אמר שָׁלוֹם",
    "елки": "Новогодняя ЁЛКА",
    "οδος": "Η ΟΔΌΣ",
    "किताब": "मेरी किताबें",
    "cafe": "Un cafe\u0301 noir",
    "STRASSE": "Die Straße",
    "istanbul": "İstanbul'da",
    "office": "The o\ufb03ce’s door",
    "kawi": "Digits that are newer than Python's Unicode: \U00011f51 \U00010d41 Kawi",
    "hyphen": "hy\u00adphen",
}


def test_every_script_and_its_spellings(indexed):
    index = indexed({text: text for text in FOUND.values()})
    assert {query: [hit["text"] for hit in index.search(query, k=1)] for query in FOUND} == {
        query: [text] for query, text in FOUND.items()
    }


def test_stemming_follows_the_corpus_language(indexed):
    texts = {"de": "Die Häuser", "en": "running"}
    found = {
        language: [hit["document_id"] for hit in indexed(texts, language=language).search("Haus runs")]
        for language in ("german", "english", "none")
    }
    assert found == {"german": ["de"], "english": ["en"], "none": []}


def plain_scores(method, passages, df, query):
    n, mean = len(passages), sum(own.total() for own in passages) / len(passages)
    query = Counter(word for word in query if df[word])
    idf = {word: math.log(n / count) for word, count in df.items()}
    for own in passages:
        shared = query.keys() & own.keys()
        if method == "bm25":
            length = 1.2 * (0.25 + 0.75 * own.total() / mean)
            rarity = {word: math.log(1 + (n - df[word] + 0.5) / (df[word] + 0.5)) for word in shared}
            yield sum(query[word] * rarity[word] * own[word] / (own[word] + length) for word in shared)
        elif method == "tfidf-log":
            yield sum(math.log(1 + own[word]) * idf[word] for word in shared)
        else:
            sizes = (math.hypot(*(count * idf[word] for word, count in each.items())) for each in (own, query))
            yield sum(own[word] * query[word] * idf[word] ** 2 for word in shared) / math.prod(sizes) if shared else 0


@pytest.fixture(scope="module")
def zipf(indexed):
    chance, words = random.Random(0), [f"w{i}" for i in range(3000)]
    weights = [1 / (i + 2) for i in range(len(words))]
    drawn = iter(chance.choices(words, weights, k=10**6))
    passages = [[next(drawn) for _ in range(chance.randint(1, 12))] for _ in range(2 * scanning.BLOCK + 500)]
    index = Index(indexed({f"{i:06}": " ".join(own) for i, own in enumerate(passages)}).folder)
    return index, list(map(Counter, passages)), [[next(drawn) for _ in range(n)] for n in (1, 2, 3, 5, 8, 13, 30)]


@pytest.mark.parametrize("method", SPARSE)
def test_skipping_gives_what_scoring_every_passage_gives(zipf, method):
    index, passages, queries = zipf
    df = Counter(word for own in passages for word in own)
    texts = list(map(" ".join, queries))
    for query, found, longer in zip(queries, *(index.sparse.search(texts, method, k) for k in (10, 1000)), strict=True):
        scores = list(plain_scores(method, passages, df, query))
        assert [score for _, score in found] == pytest.approx(sorted(filter(None, scores))[::-1][:10], rel=1e-4)
        assert [score for _, score in found] == pytest.approx([scores[row] for row, _ in found], rel=1e-4)
        assert found == longer[:10] == sorted(found, key=lambda each: (-each[1], each[0]))
    assert index.sparse.search(texts * 20, method, 10) == index.sparse.search(texts, method, 10) * 20


@given(st.text("aAsS7 '.,(\"-é北", max_size=8) | st.sampled_from(["The", "(Running),", "cat's.", "1990s", "3Dogs"]))
def test_the_short_cuts_give_the_terms_of_the_plain_analysis(text):
    own = analyser("english")
    plain = Counter(map(digest, own.terms(text)))
    counted = postings.count([text], own)
    assert dict(zip(counted.terms.tolist(), counted.matrix.toarray()[0].tolist(), strict=True)) == plain
    assert Counter(term for word in text.split() for term in own.hashes(word)) == plain
