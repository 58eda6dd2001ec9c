from collections import defaultdict
from dataclasses import replace
from functools import cache

import pytest
import torch
from safetensors.torch import load_file

from rankloop.errors import Refused
from rankloop.ml.forward.kernels import TargetLogProbabilities
from rankloop.ml.learning.loop import Loop
from rankloop.ml.loading import Source
from rankloop.ml.packing import Group
from rankloop.ml.process import Channel
from rankloop.ml.sampling import draw
from rankloop.ml.scoring import rewards, token_log_probabilities, token_values
from tests import tiny
from training.algorithms import ppo_math
from training.algorithms.online import column, groups_of

SMALL = {"episodes": 16, "minibatches": 2, "max_new_tokens": 6, "ptx_length": 16, "sample_prompts": 3}


@pytest.fixture
def online(build, reward_model):
    return lambda method="ppo", **options: build(method, reward_model=reward_model.path, options=SMALL | options)


def test_advantages_of_three_actions():
    rewards = ppo_math.token_rewards(torch.zeros(3), [3], torch.ones(1), kl_coef=0)
    assert ppo_math.advantages(rewards, torch.zeros(3), 0.5).tolist() == [0.25, 0.5, 1]


def test_with_lambda_one_an_advantage_is_the_return_less_the_value():
    assert ppo_math.advantages(torch.tensor([1.0, 2, 3]), torch.tensor([4.0, 1, 2]), 1).tolist() == [2, 4, 1]


def test_each_token_pays_for_its_kl():
    rewards = ppo_math.token_rewards(torch.tensor([2.0, -1, 4]), [2, 1], torch.tensor([5.0, 1]), kl_coef=0.5)
    assert rewards.tolist() == [-1, 5.5, -1]


def test_logits_are_divided_by_the_temperature():
    logits = torch.tensor([[1.0, 0.0]])
    sampled = draw(logits, torch.tensor([0.9]), temperature=0.5, top_p=1)[1]
    scored = TargetLogProbabilities.apply(logits / 0.5, torch.eye(2), torch.tensor([0]))
    assert [sampled.item(), scored.item()] == pytest.approx([-0.1269] * 2, abs=1e-4)


def test_each_response_is_set_against_the_mean_of_the_others():
    assert ppo_math.leave_one_out(torch.tensor([3.0, 0, 0, 1])).tolist() == pytest.approx([8 / 3, -4 / 3, -4 / 3, 0])


@pytest.mark.parametrize(("kl", "factor"), [(100, 1.44), (6.6, 1.21), (6, 1), (0, 0.64)])
def test_the_price_of_kl_follows_its_distance_from_the_target(kl, factor):
    assert ppo_math.adapted(0.5, kl, target=6, horizons=2) == pytest.approx(0.5 * factor)


def test_clipping_takes_the_pessimistic_side():
    losses = ppo_math.policy_losses(torch.tensor([2, 2, 0.5, 0.5]), torch.tensor([1.0, -1, 1, -1]), 0.2)
    assert losses.tolist() == pytest.approx([-1.2, 2, -0.5, 0.8])
    losses = ppo_math.value_losses(torch.tensor([1.0, -1]), torch.zeros(2), torch.ones(2), 0.2)
    assert losses.tolist() == pytest.approx([0.32, 2])


@pytest.mark.parametrize(("method", "lora_rank"), [("ppo", 0), ("ppo", 4), ("rloo", 4)])
def test_the_first_minibatch_has_ratio_one_and_no_kl(run, reward_model, method, lora_rank):
    sft = run("sft", options={"lora_rank": lora_rank, "validations": 0})
    options = SMALL | {"temperature": 0.7, "lora_rank": lora_rank, "episodes": 48, "max_steps": 3, "validations": 0}
    log = run(method, model=sft.path, reward_model=reward_model.path, options=options).log
    assert (log[0]["ratio"], log[0]["kl"], log[0]["clipped"]) == pytest.approx((1, 0, 0), abs=1e-5)
    assert abs(log[1]["ratio"] - 1) > 1e-4
    assert abs(log[2]["kl"]) > 1e-4


@pytest.mark.parametrize(("method", "batch_size"), [("ppo", 128), ("rloo", 32)])
def test_two_equally_likely_tokens_converge_to_the_optimum(online, tmp_path, method, batch_size):
    settings = {"episodes": 128 * 80, "batch_size": batch_size, "minibatches": 1, "final_rate": 0}
    objective = online(method, **settings, max_new_tokens=1, kl_coef=1, unfinished_penalty=0, validations=0)
    policy = objective.policy
    for model in (policy.model, policy.reference):  # a vocabulary of two
        model.lm_head.weight.data = torch.zeros_like(model.lm_head.weight[:2])
    policy.masters["lm_head.weight"].data = policy.model.lm_head.weight.data
    objective.prompts = [replace(objective.prompts[0], ids=[9])]
    policy.judge = lambda _, samples: torch.tensor([float(each.ids == [0]) for own in samples for each in own])

    def probability():
        return token_log_probabilities(policy.model, [Group([9], [[0]])]).exp().item()

    assert probability() == pytest.approx(0.5)
    Loop(objective, objective.options, Channel(lambda _: None), tmp_path, []).run()
    assert probability() == pytest.approx(0.7311, abs=0.005)


def test_the_value_model_starts_from_the_reward_model(online):
    objective = online()
    torch.testing.assert_close(objective.value.model.state_dict(), objective.judge.model.state_dict())


def test_a_response_that_never_stopped_is_penalised_and_advantages_are_whitened(online):
    objective = online(unfinished_penalty=3, batch_size=8, kl_coef=0)
    objective.policy.sampling = replace(objective.policy.sampling, stops=frozenset(range(30)))
    list(objective.losses(0, defaultdict(float))["value"])
    plays = objective.state["plays"]
    said = [play["responses"][0] for play in plays]
    scored = [
        Group(p["prompt"], [[*(ids[:-1] if ids[-1] < 30 else ids), 1]]) for p, ids in zip(plays, said, strict=True)
    ]
    penalties = rewards(objective.judge.model, scored).cpu() - torch.tensor([play["rewards"][-1] for play in plays])
    assert penalties.round().tolist() == [0 if ids[-1] < 30 else 3 for ids in said]
    assert set(penalties.round().tolist()) == {0, 3}
    advantages = objective.advantages(plays)
    assert (advantages.mean().item(), advantages.std(correction=0).item()) == pytest.approx((0, 1), abs=1e-5)
    torch.testing.assert_close(column(plays, "values"), token_values(objective.value.model, groups_of(plays)).cpu())


@pytest.fixture(scope="module")
def learning(run, reward_model):
    """The log of a run that is long enough to learn."""

    @cache
    def learning(method, **more):
        options = SMALL | {"episodes": 480, "kl_coef": 0.01, "learning_rate": 5e-3, "validations": 0}
        options |= {"batch_size": 16 if method == "ppo" else 4, **more}
        return run(method, reward_model=reward_model.path, options=options).log

    return learning


@pytest.mark.parametrize("method", ["ppo", "rloo"])
def test_reward_rises(learning, method):
    log = learning(method)
    assert sum(step["reward"] for step in log[-6:]) / 6 > sum(step["reward"] for step in log[:6]) / 6 + 0.5


def test_an_adaptive_price_holds_the_kl_down(learning):
    fixed, adaptive = learning("ppo"), learning("ppo", kl_target=0.1, kl_horizon=8)
    assert {step["kl_coef"] for step in fixed} == {0.01}
    assert adaptive[-1]["kl_coef"] > 1
    assert adaptive[-1]["kl"] < fixed[-1]["kl"] / 2


def test_a_reward_model_with_another_tokenizer_scores_the_text(run, build, tmp_path_factory):
    other = tiny.model(tmp_path_factory.mktemp("other"), "gpt2", template=None, merge="aa", n_positions=64)
    source = Source(run("rm", model=other, options={"epochs": 8, "validations": 0}).path)
    objective = build("ppo", reward_model=source.location, options=SMALL)
    answers = objective.policy.answer(objective.prompts[:3], 0, k=2)
    texts = [[objective.inputs.model.encoder.decode(each.ids) for each in own] for own in answers.samples]
    groups = [source.encoder.group(r["prompt"], own, 64) for r, own in zip(tiny.records(3), texts, strict=True)]
    torch.testing.assert_close(answers.rewards, rewards(source.scorer(), groups))
    options = SMALL | {"episodes": 960, "batch_size": 32, "kl_coef": 0.01, "learning_rate": 1e-2, "validations": 0}
    log = run("ppo", reward_model=source.location, options=options).log
    assert sum(step["reward"] for step in log[-6:]) / 6 > sum(step["reward"] for step in log[:6]) / 6 + 0.5


def test_pretraining_gradients_join_the_same_step_and_the_text_cycles(run, reward_model, pretrain_text):
    options = SMALL | {"episodes": 80, "validations": 1}
    plain, weak, strong = (
        run("ppo", reward_model=reward_model.path, pretrain_text=pretrain_text, options=options | own)
        for own in ({"ptx_coef": 0}, {"ptx_coef": 1, "max_steps": 1, "validations": 0}, {"ptx_coef": 2})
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
    assert run("ppo", records, reward_model=reward_model.path, options=SMALL | {"max_steps": 1}).counts["train"] == 8


def test_models_of_the_wrong_kind_are_refused(run, reward_model, tiny_model):
    with pytest.raises(Refused, match="not a reward model"):
        run("ppo", reward_model=tiny_model)
    with pytest.raises(Refused, match="cannot write text"):
        run("ppo", model=reward_model.path, reward_model=reward_model.path)


@pytest.mark.parametrize("method", ["ppo", "rloo"])
def test_a_guard_that_disagrees_ends_the_run_with_its_best_weights(run, reward_model, tmp_path, method):
    opposite = Source(reward_model.path)
    (model := opposite.scorer()).score.weight.data.neg_()
    opposite.save_scorer(model, tmp_path, 0.0)
    options = {"episodes": 960, "max_new_tokens": 6, "kl_coef": 0, "max_kl": 1e6, "validations": 20, "minibatches": 2}
    records = [*tiny.records(), *(record | {"split": "validation"} for record in tiny.records(17))]
    spec = {"records": records, "reward_model": reward_model.path, "guard": str(tmp_path)}
    options |= {"sample_prompts": 20}
    made = run(method, options=options, **spec)
    seen = {event["step"]: event["values"]["validation_guard_reward"] for event in made.events if event.get("samples")}
    assert ("ended early" in made.ended, made.stopped, len(seen) < 15) == (True, "", True)
    assert made.metrics["kept_step"] == max(list(seen)[1:], key=seen.get)
    again = run(method, options=options | {"max_steps": 1}, model=made.path, **spec)
    assert again.metrics["initial_validation_guard_reward"] == pytest.approx(
        made.metrics["validation_guard_reward"], abs=1e-3
    )


def test_progress_says_which_part_of_a_step_is_under_way(run, reward_model):
    options = {"episodes": 8, "minibatches": 2, "max_new_tokens": 4, "validations": 0}
    events = run("ppo", options=options, reward_model=reward_model.path).events
    said = [(each["message"], each["done"], each["total"]) for each in events if each["event"] == "progress"]
    first = said.index(("Training: sampling 8 responses", 0, 2))
    assert said[first + 1 :][:3] == [("Training: scoring the responses", 0, 2), ("Training", 0, 2), ("Training", 1, 2)]


@pytest.mark.parametrize(("prompts", "ends"), [(19, False), (20, True)])
def test_a_guard_ends_no_run_on_a_handful_of_prompts(build, reward_model, prompts, ends):
    records = [*tiny.records(), *(record | {"split": "validation"} for record in tiny.records(20))]
    ppo = build("ppo", records=records, reward_model=reward_model.path, options={"sample_prompts": prompts})
    parting = [{"validation_reward": i, "validation_guard_reward": -i} for i in range(4)]
    assert bool(ppo.enough(parting)) == ends
