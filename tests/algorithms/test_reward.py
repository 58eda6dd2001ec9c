import math

import pytest
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from rankloop.ml.loading import Source
from rankloop.ml.scoring import rewards
from rankloop.ranks import pairs
from tests import tiny
from training.algorithms.reward import accuracy, reward_loss


def loss(*prompts, **arguments):
    scores = [torch.tensor(scores, dtype=torch.float) for scores, _ in prompts]
    return reward_loss(scores, [pairs(ranks) for _, ranks in prompts], **arguments).item()


def test_three_scores_in_rank_order():
    assert loss(([2, 1, 0], [1, 2, 3])) == pytest.approx(0.25115, abs=1e-5)


def test_prompts_weigh_the_same_whatever_their_k():
    assert loss(([2, 1, 0], [1, 2, 3]), ([0, 0], [1, 2])) == pytest.approx(0.47215, abs=1e-5)


def test_a_tie_adds_nothing_but_counts_in_the_divisor():
    assert loss(([1, 0, 0], [1, 2, 2])) == pytest.approx(0.20884, abs=1e-5)


def test_a_tie_can_have_a_target_of_one_half():
    assert loss(([1, 0, 0], [1, 2, 2]), learn_ties=True) == pytest.approx(0.20884 + math.log(2) / 3, abs=1e-5)


def test_accuracy_leaves_out_tied_labels_and_halves_tied_scores():
    assert accuracy([torch.tensor([1.0, 1.0, 0.0])], [pairs([1, 2, 2])]) == 0.75
    assert accuracy([torch.tensor([1.0, 0.0])], [pairs([1, 1])]) is None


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
