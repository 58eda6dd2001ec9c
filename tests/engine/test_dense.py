import shutil

import numpy as np
import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer

from rankloop.errors import Refused
from retrieval.engine import dense
from retrieval.engine.encoders import COSINE_SCALE, Tower, relevance, tower
from retrieval.engine.search import fuse
from tests import tiny

TEXTS = {"a": "red fox", "b": "an owl in the night", "c": "blue sea", "d": "red fix"}


def test_scores_are_the_inner_products_that_sentence_transformers_gives(indexed, tiny_encoder):
    hits = indexed(TEXTS, encoder=tiny_encoder).search("red box", "dense", k=10)
    vectors = SentenceTransformer(tiny_encoder).encode(["red box", *TEXTS.values()], normalize_embeddings=True)
    cosines = dict(zip(TEXTS, (vectors[1:] @ vectors[0]).tolist(), strict=True))
    assert {hit["document_id"]: hit["score"] / COSINE_SCALE for hit in hits} == pytest.approx(cosines, abs=5e-3)
    assert hits == sorted(hits, key=lambda hit: -hit["score"])


def test_e5_gets_its_prefixes_once_and_keeps_them_when_saved(tmp_path, tiny_encoder):
    location = str(shutil.copytree(tiny_encoder, tmp_path / "e5-small-v2"))
    Tower(location, "query").save(tmp_path / "renamed")
    for place in (location, str(tmp_path / "renamed")):
        queries, passages = Tower(place, "query"), Tower(place, "passage")
        rows = [*queries.ids(["fox", "query: fox"]), *passages.ids([{"text": "fox"}, {"text": "passage: fox"}])]
        decoded = queries.tokenizer.batch_decode(rows, skip_special_tokens=True)
        assert decoded == ["query: fox"] * 2 + ["passage: fox"] * 2
    assert Tower(tiny_encoder, "query").prefix == ""


def test_a_dpr_pair_reads_with_its_two_encoders(tmp_path, indexed):
    words, made = transformers.AutoTokenizer.from_pretrained(tiny.encoder(tmp_path / "bert")), {}
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4, "intermediate_size": 64}
    for name in ("DPRContextEncoder", "DPRQuestionEncoder"):
        made[name] = getattr(transformers, name)(transformers.DPRConfig(vocab_size=len(words), **sizes)).eval()
        made[name].save_pretrained(tmp_path / name)
        words.save_pretrained(tmp_path / name)
    context, question = (str(tmp_path / name) for name in made)
    [hit] = indexed({"a": "fox"}, encoder=context, query_encoder=question).search("owl", "dense")
    inputs = words([("", "fox")]), words(["owl"])
    passage, query = (x(torch.tensor(own["input_ids"]))[0][0] for x, own in zip(made.values(), inputs, strict=True))
    assert hit["score"] == pytest.approx((passage @ query).item(), abs=0.05)
    with pytest.raises(Refused, match="not a DPR query encoder"):
        indexed({"a": "fox"}, encoder=context)


def test_a_vector_does_not_depend_on_its_neighbours(tiny_encoder):
    own = tower(tiny_encoder, "query")
    assert np.allclose(own.vectors(["fox"])[0], own.vectors(["a much longer text", "owl", "fox"])[2], atol=1e-4)


def test_a_large_index_reaches_the_recall_that_it_reports(tmp_path):
    chance = np.random.default_rng(0)
    vectors = (chance.normal(size=(50, 16))[chance.integers(50, size=9400)] + chance.normal(size=(9400, 16))).astype(
        "f"
    )
    vectors, probes, queries = np.split(vectors, [9000, 9200])
    np.save(tmp_path / dense.VECTORS, vectors)
    facts = dense.write_lists(vectors, probes, tmp_path)
    found, truth = dense.Dense(tmp_path, has_lists=True).search(queries, 10), dense.exact(vectors, queries, 10)
    assert [row for row, _ in truth[0]] == np.argsort(-vectors @ queries[0])[:10].tolist()
    assert facts["probes"] < facts["lists"] / 2
    assert dense.recall(found, truth) == pytest.approx(facts["recall"], abs=0.015)
    assert facts["recall"] >= 0.99 > dense.recall([own[5:] for own in found], truth)


def test_past_the_limit_a_build_makes_lists_and_returns_no_filler(indexed, tiny_encoder):
    made = indexed(TEXTS, encoder=tiny_encoder, exact_limit=2)
    assert (made.facts["recall"], len(made.search("fox", "dense", k=10)), made.search(" ", "dense")) == (1, 4, [])


def test_hybrid_adds_scores_scaled_from_0_to_1():
    assert fuse([[(1, 9.0), (2, 5.0), (3, 1.0)], [(2, 0.4), (4, 0.2)], []], 3) == [(2, 1.5), (1, 1.0), (3, 0.0)]


def test_reranking_orders_by_the_cross_encoder(tmp_path, indexed):
    location = tiny.encoder(tmp_path)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(location, num_labels=1).eval()
    model.save_pretrained(location)
    hits, words = (
        indexed(TEXTS).search("red owl", reranker=location),
        transformers.AutoTokenizer.from_pretrained(location),
    )
    theirs = [model(**words("red owl", hit["text"], return_tensors="pt")).logits.item() for hit in hits]
    assert [hit["score"] for hit in hits] == pytest.approx(theirs, abs=0.02)
    assert sorted(relevance(location, [("red owl", hit) for hit in hits]))[::-1] == [hit["score"] for hit in hits]
    assert len(hits) == 3
    typed = words("<pad>", "<|im_end|>", split_special_tokens=True, return_tensors="pt")
    expected = model(**typed).logits.item()
    assert relevance(location, [("<pad>", {"text": "<|im_end|>"})])[0] == pytest.approx(expected, abs=0.02)
