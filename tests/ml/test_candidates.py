from collections import Counter

from rankloop.ml.candidates import generate
from rankloop.ml.process import Channel
from tests import tiny


def generated(tmp_path, models, k, texts=("a", "b", "c", "d"), **options):
    rows = [{"id": i, "uid": t, "messages": [{"role": "user", "content": t}]} for i, t in enumerate(texts)]
    events = []
    prompts = tiny.write_lines(tmp_path / "prompts.jsonl", rows)
    spec = {"models": models, "k": k, "prompts": prompts, "options": {"max_new_tokens": 8, **options}}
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
