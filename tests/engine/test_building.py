import random
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankloop.errors import Refused
from retrieval.engine.cutting import Cutter
from retrieval.engine.encoders import tower
from retrieval.engine.index import Index
from tests import tiny


def contents(made):
    index = Index(made.folder)
    arrays = {path.name: np.load(path).tolist() for path in Path(made.folder).glob("*.npy")}
    return index.documents.to_pylist(), index.facts, arrays


@pytest.mark.parametrize("seed", range(4))
def test_a_series_of_changes_equals_one_build(indexed, seed):
    chance, held, made = random.Random(seed), {}, None
    words = ["fox.", "owl", "née", "北京", "x\n\n", "red"]
    for _ in range(5):
        new = {f"d{chance.randrange(9)}": " ".join(chance.choices(words, k=chance.randint(1, 40))) for _ in range(4)}
        deleted = [key for key in held if key not in new and chance.random() < 0.4]
        held = {key: text for key, text in held.items() if key not in deleted} | new
        made = indexed(new, made, deleted, passage_tokens=8)
    assert contents(made) == contents(indexed(dict(reversed(held.items())), passage_tokens=8))


def test_only_changed_passages_are_embedded_and_the_vectors_are_those_of_one_build(indexed, tiny_encoder):
    parts = [f"Paragraph number {i} is here." for i in range(6)]
    how = {"encoder": tiny_encoder, "passage_tokens": 40}
    first = indexed({"long": "\n\n".join(parts), "gone": "Gone.", "same": "Same."}, **how)
    edited = {"long": "\n\n".join(parts).replace("3", "three"), "same": "Same.", "new": "New."}
    second = indexed(edited, first, ["gone"], **how)
    assert (first.embedded, second.embedded) == (8, 2)
    assert (second.added, second.replaced, second.unchanged, second.deleted) == (1, 1, 1, 1)
    vectors = [Index(each.folder).dense.vectors for each in (second, indexed(edited, **how))]
    assert np.allclose(*vectors, atol=1e-5)
    assert indexed(edited, second, **how).facts is None


def test_another_setting_or_encoder_cuts_the_stored_documents_again(indexed, tiny_encoder):
    texts = {"a": "One two three four five six. " * 9, "b": "Bee."}
    first = indexed(texts | {"c": "Sea."})
    again = indexed({}, first, ["c"], changed=["passage_tokens"], passage_tokens=8)
    assert contents(again) == contents(indexed(texts, passage_tokens=8))
    assert (
        indexed({}, first, changed=["encoder"], encoder=tiny_encoder).search("Sea.", "dense")[0]["document_id"] == "c"
    )


@pytest.mark.parametrize("method", ["bm25", "dense", "hybrid"])
def test_deleting_everything_leaves_an_index_that_can_grow_again(indexed, tiny_encoder, method):
    empty = indexed({}, indexed({"a": "fox"}, encoder=tiny_encoder), ["a"], encoder=tiny_encoder)
    assert empty.search("fox", method) == []
    assert len(indexed({"b": "fox"}, empty, encoder=tiny_encoder).search("fox", method)) == 1
    with pytest.raises(Refused, match="no document with this id"):
        indexed({}, empty, ["a"])


PIECES = ["word", "A sentence.", " ", "\n", "\n\n", "北京烤鸭。", "é", "😀", "x" * 300, "- item\n", "\r\n", "\u2003"]


@given(st.lists(st.sampled_from(PIECES), max_size=60).map("".join), st.integers(8, 40), st.booleans(), st.data())
def test_passages_fit_stay_on_their_page_and_lose_nothing(text, tokens, with_tokenizer, data):
    cutter = Cutter(BYTES if with_tokenizer else None)
    pages = sorted({0, *data.draw(st.lists(st.integers(0, len(text)), max_size=3))})
    spans = list(cutter.cut(text, pages, tokens))
    assert "".join("".join(text[start:end].split()) for _, start, end in spans) == "".join(text.split())
    for page, start, end in spans:
        assert cutter.count(text[start:end]) <= tokens
        assert pages[page - 1] <= start < end <= [*pages, len(text)][page]


BYTES = tiny.tokenizer().backend_tokenizer


def test_a_tokenizer_that_truncates_still_counts_the_whole_text():
    words = tiny.tokenizer().backend_tokenizer
    words.enable_truncation(128)
    words.enable_padding(length=128)
    sizes = [end - start for _, start, end in Cutter(words).cut("Some words here. " * 100, [], 200)]
    assert 128 < max(sizes) <= 200


def test_wrapped_lines_and_headings_are_no_place_to_cut():
    text = "Heading\n\nThe first sentence runs\nover a line. The second one does\nthat too. So does the\nthird one."
    found = [text[start:end] for _, start, end in Cutter().cut(text, [], 9)]
    assert [each[-5:] for each in found] == ["line.", " too.", " one."]


def test_a_passage_knows_its_place_in_the_document(indexed):
    text = "  Ünïcode 北京 comes first here, with more. \n\nThen the fox jumps over the dog. "
    [hit] = indexed({"doc": text}, passage_tokens=8).search("fox")
    assert hit["text"] == text[hit["start"] : hit["end"]] == "Then the fox jumps over the dog."
    assert (hit["passage_id"], hit["page"]) == ("doc#2", None)


def test_a_document_that_is_deleted_and_given_in_one_change_is_there(indexed):
    assert len(indexed({"a": "fox"}, indexed({"a": "fox"}), ["a"]).search("fox")) == 1


def test_a_new_revision_of_the_encoder_embeds_everything_again(indexed, tiny_encoder, monkeypatch):
    first = indexed({"a": "fox", "b": "owl"}, encoder=tiny_encoder)
    monkeypatch.setattr(tower(tiny_encoder, "passage"), "revision", "newer")
    assert indexed({"c": "sea"}, first, encoder=tiny_encoder).embedded == 3
