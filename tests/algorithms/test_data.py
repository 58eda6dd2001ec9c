from dataclasses import replace

import pytest

from tests import tiny


@pytest.mark.parametrize("method", ["sft", "rm", "dpo", "ppo"])
def test_a_short_run_encodes_only_a_sample_of_much_data(build, reward_model, method):
    [like] = tiny.records(1)
    long = "far too long " * 40
    records = [
        like | {"prompt": [{"role": "user", "content": f"{i} {long * (i % 10 == 0)}"}], "split": split}
        for split, count in (("train", 1500), ("validation", 150))
        for i in range(count)
    ]
    spec = {"records": records, "reward_model": reward_model.path if method == "ppo" else None}
    options = {"max_length": 128} | ({"max_new_tokens": 4} if method != "rm" else {})
    short = build(method, options=options | {"max_steps": 2}, **spec)
    assert (short.counts["train"], short.counts["validation"]) == (1000, 16 if method == "ppo" else 100)
    assert 80 < short.counts["too_long"] < 165
    assert short.counts["not_drawn"] > 300
    whole = build(method, options=options | ({"episodes": 1350} if method == "ppo" else {}), **spec)
    assert (whole.counts["train"], whole.counts.get("not_drawn")) == (1350, None)


def test_a_sample_is_the_seeds_and_is_spread_over_the_snapshot(build):
    inputs = build("sft", records=[record | {"split": "train"} for record in tiny.records(300)]).inputs

    def drawn(seed, most):
        return list(replace(inputs, seed=seed).examples("train", bool, lambda record: record["prompt"], most))

    whole = [record["prompt"] for record in inputs.records("train")]
    assert drawn(0, None) == drawn(0, 300) == whole
    assert drawn(0, 30) == drawn(0, 30) != drawn(1, 30)
    places = [whole.index(prompt) for prompt in drawn(0, 30)]
    assert places == sorted(set(places))
    assert places[0] < 100 < 200 < places[-1]
