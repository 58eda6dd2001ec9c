import re
from collections import Counter

import pytest

from rankloop.evidence import INSTRUCTION, citations
from rankloop.ml.loading import Source
from rankloop.ml.process import Channel
from retrieval.generators.base import Order, Request
from retrieval.generators.candidates import generate, load
from retrieval.generators.citing import with_sources
from retrieval.generators.options import AnswerOptions
from tests import tiny


def generated(tmp_path, models, k, texts=("a", "b", "c", "d"), **options):
    rows = [{"id": i, "uid": t, "messages": [{"role": "user", "content": t}]} for i, t in enumerate(texts)]
    events = []
    prompts = tiny.write_lines(tmp_path / "prompts.jsonl", rows)
    plain = {"kind": "policy", "mode": "cite"}
    models = {
        name: plain | {"name": name} | (x if isinstance(x, dict) else {"location": x}) for name, x in models.items()
    }
    spec = {"models": models, "k": k, "items": prompts, "options": {"max_new_tokens": 8, **options}}
    generate(spec, Channel(events.append))
    return [event for event in events if event["event"] == "prompt"]


def test_models_take_equal_shares_also_when_k_is_odd(tmp_path, tiny_model):
    events = generated(tmp_path, {"one": tiny_model, "two": tiny_model}, 3)
    assert Counter(c["model"] for event in events for c in event["candidates"]) == {"one": 6, "two": 6}


def test_identical_candidates_are_resampled(tmp_path, tiny_model):
    def distinct(resamples):
        events = generated(tmp_path, {"m": tiny_model}, 9, max_new_tokens=1, temperature=0.3, resamples=resamples)
        texts = [[c["text"] for c in event["candidates"]] for event in events]
        assert all(len(set(own)) == len(own) and all(text.strip() for text in own) for own in texts)
        return sum(map(len, texts))

    assert distinct(0) < distinct(5)


def test_resampling_ends_when_a_model_has_one_answer(tmp_path, tiny_model):
    assert all(len(event["candidates"]) <= 1 for event in generated(tmp_path, {"m": tiny_model}, 4, temperature=0))


def test_a_prompt_that_does_not_fit_is_reported(tmp_path, tiny_model):
    events = generated(tmp_path, {"m": tiny_model}, 2, texts=["x" * 100, "y"], max_length=64)
    assert [(event["too_long"], len(event["candidates"])) for event in events] == [(True, 0), (False, 2)]


def reading(index, location, mode="cite", kind="policy"):
    search = {"folder": index.folder, "method": "bm25"}
    return {"location": location, "mode": mode, "kind": kind, "search": search, "corpus_version": "c@1"}


def test_mixed_generators_point_into_one_list_of_evidence(tmp_path, indexed, tiny_model, tiny_t5):
    index = indexed({"one": "fox fox", "two": "fox and " + "owl " * 70, "copy": "fox fox", "other": "owl"})
    models = {
        "chat": reading(index, tiny_model),
        "t5": reading(index, tiny_t5, "rag-token", "seq2seq"),
        "bare": {"location": tiny_model, "mode": "plain"},
    }
    [event] = generated(tmp_path, models, 6, texts=["fox?"], max_length=200)
    assert [each["document_id"] for each in event["evidence"]] == ["copy", "two"]
    shown = {each["model"]: (each["passages"], each["corpus_version"]) for each in event["candidates"]}
    assert shown == {"cite:chat": ([1], "c@1"), "rag-token:t5": ([1, 2], "c@1"), "bare": (None, "")}
    assert len(event["candidates"]) == 6


@pytest.mark.parametrize("mode", ["rag-sequence", "rag-token"])
@pytest.mark.parametrize("beams", [0, 2])
def test_rag_writes_k_answers_also_where_nothing_is_found(tmp_path, indexed, tiny_t5, mode, beams):
    model = {"t5": reading(indexed({"a": "fox", "b": "fox owl"}), tiny_t5, mode, "seq2seq")}
    events = generated(tmp_path, model, 3, texts=["fox", "zebra", "x" * 600, "owl"], beams=beams, temperature=4)
    assert [(len(e["candidates"]), len(e["evidence"]), e["too_long"]) for e in events] == [
        (3, 2, False),
        (3, 0, False),
        (0, 0, True),
        (3, 1, False),
    ]


def test_a_passage_is_cut_to_the_budget_and_the_question_never(tiny_model):
    encoder, question = Source(tiny_model).encoder, "Why?"
    request = Request(0, "", [{"role": "user", "content": question}])
    order = Order(request, [], sources=[{"text": "word " * 2000}, {"text": "second"}])
    budget = 128 + len(INSTRUCTION)  # a token is a byte here
    prompt, shown = with_sources(order, lambda messages: encoder.fit(messages, budget))
    assert (len(prompt), shown, len(request.evidence)) == (budget, [1], 1)
    assert re.search(r"\[1\] word word.*\n\nQuestion: Why\?\n", encoder.decode(prompt))
    assert citations("[1][2]", shown) == ([1], [2])
    assert with_sources(order, lambda messages: encoder.fit(messages, 60))[1] == []


def test_a_later_round_adds_to_the_evidence_and_renumbers_nothing():
    request = Request(0, "", [{"role": "user", "content": "?"}], [{"text": "old"}, {"text": "kept"}])
    prompt, shown = with_sources(Order(request, [], sources=[{"text": "new"}, {"text": "kept"}]), lambda x: x)
    assert (shown, [each["text"] for each in request.evidence]) == ([2, 3], ["old", "kept", "new"])
    assert "[2] kept\n\n[3] new\n\nQuestion" in prompt[0]["content"]


def test_as_much_of_a_long_list_of_evidence_as_fits_is_found_in_a_few_tries():
    evidence, tries = [{"text": f"Fact {i}"} for i in range(200)], []

    def fit(messages):
        tries.append(1)
        return None if "[8]" in messages[0]["content"] else messages

    request = Request(0, "", [{"role": "user", "content": "?"}], evidence)
    assert with_sources(Order(request, [], sources=list(evidence)), fit)[1] == [1, 2, 3, 4, 5, 6, 7]
    assert len(tries) < 12


def test_the_scores_of_imported_evidence_may_be_in_any_form(tiny_t5):
    spec = {"name": "t5", "kind": "seq2seq", "mode": "rag-token", "location": tiny_t5}
    generator = load(spec, AnswerOptions(max_new_tokens=3, precision="fp32"), Channel(lambda _: None))

    def answer(*scores):
        evidence = [{"text": text, "score": score} for text, score in zip(("fox", "an owl"), scores, strict=True)]
        return generator.answer([Order(Request(0, "", [{"role": "user", "content": "?"}], evidence), [0, 1, 2])])

    assert answer("81.5", "2") == answer(81, 2) == answer(81.5, 2.0) != answer(2.0, 81.5)
    assert answer(None, "high") == answer("nan", [1]) == answer(0.0, 0.0)
