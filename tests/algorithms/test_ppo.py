from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file

from rankloop.errors import Refused
from rankloop.ml.device import Compute
from rankloop.ml.loading import Source
from rankloop.ml.loop import Loop
from rankloop.ml.packing import Group
from rankloop.ml.process import Channel
from rankloop.ml.scoring import log_probabilities, token_log_probabilities
from tests import tiny
from training.algorithms import ppo, ppo_math
from training.algorithms.config import PPOOptions
from training.algorithms.data import Inputs

SMALL = {"episodes": 16, "max_new_tokens": 6, "ptx_length": 16, "sample_prompts": 3}


@pytest.fixture
def build(tmp_path, tiny_model, reward_model):
    def build(**options):
        snapshot = tiny.write_lines(tmp_path / "snapshot.jsonl", tiny.records())
        inputs = Inputs(snapshot, Source(tiny_model), Compute.choose("fp32"), Source(reward_model.path))
        return ppo.build(inputs, PPOOptions.parse(SMALL | options))

    return build


def test_advantages_of_three_actions():
    rewards = ppo_math.token_rewards(torch.zeros(3), torch.zeros(3), score=1, kl_coef=0)
    assert ppo_math.advantages(rewards, torch.zeros(3), 0.5).tolist() == [0.25, 0.5, 1]


def test_with_lambda_one_an_advantage_is_the_return_less_the_value():
    assert ppo_math.advantages(torch.tensor([1.0, 2, 3]), torch.tensor([4.0, 1, 2]), 1).tolist() == [2, 4, 1]


def test_each_token_pays_for_its_kl():
    rewards = ppo_math.token_rewards(torch.tensor([-1.0, -1]), torch.tensor([-3.0, 0]), score=5, kl_coef=0.5)
    assert rewards.tolist() == [-1, 5.5]


def test_logits_are_divided_by_the_temperature():
    value = log_probabilities(torch.tensor([[1.0, 0.0]]), torch.tensor([0]), temperature=0.5)
    assert value.item() == pytest.approx(-0.1269, abs=1e-4)


def test_clipping_takes_the_pessimistic_side():
    losses = ppo_math.policy_losses(torch.tensor([2, 2, 0.5, 0.5]), torch.tensor([1.0, -1, 1, -1]), 0.2)
    assert losses.tolist() == pytest.approx([-1.2, 2, -0.5, 0.8])
    losses = ppo_math.value_losses(torch.tensor([1.0, -1]), torch.zeros(2), torch.ones(2), 0.2)
    assert losses.tolist() == pytest.approx([0.32, 2])


@pytest.mark.parametrize("lora_rank", [0, 4])
def test_the_first_minibatch_has_ratio_one_and_no_kl(run, reward_model, lora_rank):
    sft = run("sft", options={"lora_rank": lora_rank, "validations": 0})
    options = SMALL | {"temperature": 0.7, "lora_rank": lora_rank}
    log = run("ppo", model=sft.path, reward_model=reward_model.path, options=options).log
    assert (log[0]["ratio"], log[0]["kl"], log[0]["clipped"]) == pytest.approx((1, 0, 0), abs=1e-5)
    assert abs(log[1]["ratio"] - 1) > 1e-4
    assert abs(log[2]["kl"]) > 1e-4


def test_two_equally_likely_tokens_converge_to_the_optimum(build, tmp_path):
    settings = {"episodes": 128 * 80, "batch_size": 128, "minibatches": 1, "learning_rate": 3e-3, "final_rate": 0}
    objective = build(**settings, max_new_tokens=1, kl_coef=1, unfinished_penalty=0, validations=0)
    with torch.no_grad():
        objective.policy.model.lm_head.weight.zero_()
        objective.reference.lm_head.weight.zero_()
    others = torch.zeros(objective.reference.config.vocab_size, device=objective.reference.device) - 1e4
    others[[5, 6]] = 0
    for model in (objective.policy.model, objective.reference):
        model.lm_head.register_forward_hook(lambda _module, _inputs, logits: logits + others)
    objective.prompts = [replace(objective.prompts[0], ids=[9])]
    objective.judge = lambda samples: torch.tensor([float(each.ids == [5]) for each in samples])

    def probability():
        return token_log_probabilities(objective.policy.model, [Group([9], [[5]])]).exp().item()

    assert probability() == pytest.approx(0.5)
    Loop(objective, objective.options, Channel(lambda _: None)).run(tmp_path, [])
    assert probability() == pytest.approx(0.7311, abs=0.005)


def test_the_value_model_starts_from_the_reward_model(build):
    objective = build()
    torch.testing.assert_close(objective.value.model.state_dict(), objective.judge.model.state_dict())


def test_a_response_that_never_stopped_is_penalised_and_advantages_are_whitened(build):
    objective = build(unfinished_penalty=3)
    objective.sampling = replace(objective.sampling, stops=frozenset(range(30)))
    outcome = objective._play(objective.prompts * 2)
    penalties = (objective.judge(outcome.samples) - outcome.scores).round().tolist()
    assert penalties == [0 if each.ids[-1] < 30 else 3 for each in outcome.samples]
    assert set(penalties) == {0, 3}
    advantages = torch.tensor([a for episode in objective._rollout(0)["episodes"] for a in episode["advantages"]])
    assert (advantages.mean().item(), advantages.std(correction=0).item()) == pytest.approx((0, 1), abs=1e-5)


def test_reward_rises(run, reward_model):
    options = SMALL | {"episodes": 480, "batch_size": 16, "kl_coef": 0.01, "learning_rate": 5e-3}
    log = run("ppo", reward_model=reward_model.path, options=options).log
    assert sum(step["reward"] for step in log[-6:]) / 6 > sum(step["reward"] for step in log[:6]) / 6 + 0.5


def test_pretraining_gradients_join_the_same_step_and_the_text_cycles(run, reward_model, pretrain_text):
    options = SMALL | {"episodes": 80}
    plain, weak, strong = (
        run("ppo", reward_model=reward_model.path, pretrain_text=pretrain_text, options=options | {"ptx_coef": coef})
        for coef in (0, 1, 2)
    )
    assert plain.steps == strong.steps == 20
    assert "ptx_grad_norm" not in plain.log[0]
    assert strong.log[0]["policy_grad_norm"] == pytest.approx(plain.log[0]["policy_grad_norm"])
    assert strong.log[0]["ptx_grad_norm"] == pytest.approx(2 * weak.log[0]["ptx_grad_norm"], rel=1e-4)
    assert strong.metrics["validation_pretraining_loss"] < plain.metrics["validation_pretraining_loss"] - 0.5


def test_a_last_short_rollout_makes_up_the_episodes_exactly(run, reward_model):
    done = run("ppo", reward_model=reward_model.path, options=SMALL | {"episodes": 11, "ppo_epochs": 2})
    assert (done.prompts_seen, done.steps) == (11, 6)
    assert load_file(f"{done.path}/model.safetensors").keys() >= {"lm_head.weight"}


def test_held_back_prompts_are_not_played(run, reward_model):
    records = tiny.records()
    records[0]["held_back"] = "duplicate"
    assert run("ppo", records, reward_model=reward_model.path, options=SMALL).counts["train"] == 8


def test_models_of_the_wrong_kind_are_refused(run, reward_model, tiny_model, tmp_path):
    with pytest.raises(Refused, match="not a reward model"):
        run("ppo", reward_model=tiny_model)
    with pytest.raises(Refused, match="cannot write text"):
        run("ppo", model=reward_model.path, reward_model=reward_model.path)
    with pytest.raises(Refused, match="tokenizer and chat template"):
        run("ppo", model=tiny.model(tmp_path, template=None), reward_model=reward_model.path)
