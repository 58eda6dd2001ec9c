import math

import pytest
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from rankloop.errors import Refused
from rankloop.ml.loading import Source
from rankloop.ml.scoring import rewards
from rankloop.ranks import pairs
from tests import tiny
from training.algorithms import figures
from training.algorithms.preference import ranking_loss
from training.algorithms.rankings import agreement


def loss(*prompts, **arguments):
    scores = [torch.tensor(scores, dtype=torch.float) for scores, _ in prompts]
    return ranking_loss(scores, [pairs(ranks) for _, ranks in prompts], **arguments).item()


def test_three_scores_in_rank_order():
    assert loss(([2, 1, 0], [1, 2, 3])) == pytest.approx(0.25115, abs=1e-5)


def test_prompts_weigh_the_same_whatever_their_k():
    assert loss(([2, 1, 0], [1, 2, 3]), ([0, 0], [1, 2])) == pytest.approx(0.47215, abs=1e-5)


def test_a_tie_adds_nothing_but_counts_in_the_divisor():
    assert loss(([1, 0, 0], [1, 2, 2])) == pytest.approx(0.20884, abs=1e-5)


def test_a_tie_can_have_a_target_of_one_half():
    assert loss(([1, 0, 0], [1, 2, 2]), learn_ties=True) == pytest.approx(0.20884 + math.log(2) / 3, abs=1e-5)


def test_accuracy_leaves_out_tied_labels_and_halves_tied_scores():
    assert figures.accuracy([torch.tensor([1.0, 1.0, 0.0])], [pairs([1, 2, 2])], "a") == {"a": 0.75}
    assert figures.accuracy([torch.tensor([1.0, 0.0])], [pairs([1, 1])], "a") == {}


def test_the_interval_counts_prompts_and_not_their_pairs():
    scores = [torch.arange(9.0) * (-1) ** i for i in range(100)]
    found = figures.accuracy(scores, [pairs(range(9))] * 100, "a")
    assert found == pytest.approx({"a": 0.5, "a_low": 0.4, "a_high": 0.6}, abs=0.015)


@pytest.mark.parametrize(("right", "error"), [(3, 0), (2, 0.25), (4, 0.25)])
def test_calibration_is_the_distance_of_confidence_from_accuracy(right, error):
    judged = [pairs([1, 2])] * right + [pairs([2, 1])] * (4 - right)
    found = figures.calibration([torch.tensor([math.log(3), 0])] * 4, judged)
    assert found == pytest.approx({"confidence": 0.75, "calibration_error": error}, abs=1e-6)


def test_length_bias_sets_the_model_beside_the_labelers():
    found = figures.length_bias([torch.tensor([1.0, 2, 3])], [pairs([2, 3, 1])], [["a", "aa", "aaa"]])
    assert found == pytest.approx({"longer_wins": 2 / 3, "prefers_longer": 1, "accuracy_on_shorter": 0})


def test_agreement_is_between_untied_votes_on_one_pair():
    assert agreement([{"rankings": [{"ranks": each} for each in ([1, 2], [1, 2], [2, 1], [1, 1])]}]) == 1 / 3
    assert agreement(tiny.records()) is None


def test_held_out_labelers_teach_nothing_and_are_tested_on_unseen_prompts(run, reward_model):
    contrary = {"labeler": "Contrary", "ranks": [1, 3, 2]}
    records = [record | {"rankings": [*record["rankings"], contrary]} for record in tiny.records()]
    records.append(tiny.records(13)[-1] | {"rankings": [contrary]})
    done = run("rm", records, options={"epochs": 8, "held_out_labelers": " contrary,"})
    assert done.log == reward_model.log
    assert (done.counts["held_out_labelers"], done.counts["held_out_pairs"]) == (1, 12)
    wanted = ("accuracy", "held_out_accuracy", "labeler_agreement")
    assert [done.metrics[f"validation_{name}"] for name in wanted] == [1, 0, 0]
    assert run("rm", records, options={"held_out_share": 0.1}).counts["held_out_labelers"] == 1
    with pytest.raises(Refused, match="'x'; its labelers are Contrary, script"):
        run("rm", records, options={"held_out_labelers": "x"})
    with pytest.raises(Refused, match="Every labeler"):
        run("rm", options={"held_out_share": 0.5})


def test_the_new_head_has_the_papers_spread(tmp_path):
    weight = Source(tiny.model(tmp_path, hidden_size=1024, num_hidden_layers=1)).scorer().score.weight
    assert weight.std().item() == pytest.approx(1025**-0.5, rel=0.1)


def test_it_learns_the_ranking(reward_model):
    assert reward_model.metrics["validation_accuracy"] == 1
    assert reward_model.metrics["validation_loss"] < reward_model.metrics["initial_validation_loss"] / 2


def test_all_labelers_of_a_prompt_share_one_step_however_it_is_cut(run):
    records = tiny.records()
    records[0]["rankings"].append({"ranks": [1, None, 2]})
    whole, cut = (run("rm", records, options={"batch_size": 9, "micro_batch_tokens": n}) for n in (4096, 1))
    assert (whole.steps, whole.counts["train"], whole.counts["train_pairs"]) == (1, 9, 28)
    assert cut.log[0] == pytest.approx(whole.log[0], rel=1e-4)


@pytest.mark.parametrize(
    ("kind", "template", "lora_rank"), [("llama", tiny.CHATML, 0), ("llama", tiny.CHATML, 4), ("gpt2", None, 4)]
)
def test_plain_transformers_gives_our_scores_up_to_the_saved_shift(run, tmp_path, kind, template, lora_rank):
    done = run("rm", model=tiny.model(tmp_path, kind, template), options={"epochs": 2, "lora_rank": lora_rank})
    chats = [
        [*record["prompt"], {"role": "assistant", "content": record["demonstrations"][0]["text"]}]
        for record in tiny.records()
        if record["split"] == "train"
    ]
    source = Source(done.path)
    ours = rewards(source.scorer(), [source.encoder.group(c[:-1], [c[-1]["content"]], 99) for c in chats])
    words = AutoTokenizer.from_pretrained(done.path)
    stock = AutoModelForSequenceClassification.from_pretrained(done.path)
    theirs = stock(**words.apply_chat_template(chats, padding=True, return_tensors="pt")).logits[:, 0]
    assert words.pad_token_id != words.eos_token_id
    torch.testing.assert_close(theirs + stock.config.reward_shift, ours, atol=1e-4, rtol=0)
    assert ours.mean().item() == pytest.approx(0, abs=1e-4)
    assert abs(stock.config.reward_shift) > 0.01


def test_without_demonstrations_the_training_responses_average_zero(run):
    records = [record | {"demonstrations": [], "split": "train"} for record in tiny.records(4)]
    source = Source(run("rm", records).path)
    groups = [source.encoder.group(r["prompt"], [c["text"] for c in r["responses"]], 99) for r in records]
    assert rewards(source.scorer(), groups).mean().item() == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize(
    ("kind", "options"), [("bert", {"lora_rank": 4}), ("roberta", {}), ("distilbert", {"precision": "bf16"})]
)
def test_an_encoder_learns_the_ranking_and_judges_a_policy(run, tmp_path, kind, options):
    done = run("rm", model=tiny.encoder(tmp_path, kind), options={"epochs": 8, **options})
    assert done.metrics["validation_accuracy"] == 1
    pair = [
        (r["prompt"][0]["content"], r["demonstrations"][0]["text"]) for r in tiny.records() if r["split"] == "train"
    ]
    source, stock = Source(done.path), AutoModelForSequenceClassification.from_pretrained(done.path)
    ours = rewards(source.scorer(), [source.encoder.group([{"content": p, "role": "user"}], [r], 99) for p, r in pair])
    words = AutoTokenizer.from_pretrained(done.path)
    inputs = words(pair, padding=True, return_tensors="pt", return_token_type_ids=kind == "bert")
    torch.testing.assert_close(stock(**inputs).logits[:, 0] + stock.config.reward_shift, ours, atol=1e-4, rtol=0)
    assert ours.mean().item() == pytest.approx(0, abs=0.02 if "precision" in options else 1e-4)
    assert run("ppo", reward_model=done.path, options={"episodes": 8, "max_new_tokens": 4, "validations": 1}).steps == 2
    with pytest.raises(Refused, match="not a decoder"):
        run("sft", model=str(tmp_path))
