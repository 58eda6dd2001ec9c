from functools import cache

import pytest
import torch

from rankloop.ml.loading import Source
from rankloop.ml.packing import Group
from rankloop.ml.scoring import rewards, token_log_probabilities
from tests import tiny

LORA = {"lora_rank": 2, "validations": 0, "learning_rate": 1e-2}
GROUPS = [Group([5, 6, 7], [[8, 9, 1], [10, 1]])]


def frozen_copies(objective):
    """How many models' worth of frozen weights the four hold between them."""
    models = objective.policy.reference, objective.policy.model, objective.judge.model, objective.value.model
    held = {p.data_ptr(): p.numel() for model in models for p in model.parameters() if not p.requires_grad}
    return sum(held.values()) / sum(p.numel() for p in models[0].parameters())


@pytest.fixture(scope="module")
def trained(run, tmp_path_factory):
    """A policy, and a reward model from it and from its base."""

    @cache
    def trained(kind):
        base = tiny.model(tmp_path_factory.mktemp(kind), kind)
        starts = {"policy": run("sft", model=base, options=LORA).path, "base": base}
        return starts["policy"], {name: run("rm", model=start, options=LORA).path for name, start in starts.items()}

    return trained


@pytest.mark.parametrize(("kind", "precision"), [("llama", "fp32"), ("gpt2", "fp32"), ("llama", "bf16")])
@pytest.mark.parametrize("reward_from", ["policy", "base"])
def test_four_models_with_one_base_hold_its_weights_once(trained, build, kind, precision, reward_from):
    sft, reward = trained(kind)[0], trained(kind)[1][reward_from]
    objective = build("ppo", sft, reward_model=reward, options=LORA | {"precision": precision})
    assert frozen_copies(objective) == pytest.approx(1, abs=0.01)
    close = {"atol": 1e-4 if precision == "fp32" else 0.05, "rtol": 0, "check_device": False}
    for scorer in (objective.judge.model, objective.value.model):
        torch.testing.assert_close(rewards(scorer, GROUPS), rewards(Source(reward).scorer(), GROUPS), **close)
    for model in (objective.policy.model, objective.policy.reference):
        expected = token_log_probabilities(Source(sft).policy(), GROUPS)
        torch.testing.assert_close(token_log_probabilities(model, GROUPS), expected, **close)


def test_a_reward_model_from_another_base_keeps_its_own_weights(run, build):
    sft, reward = run("sft", options={"validations": 0}).path, run("rm", options=LORA).path
    objective = build("ppo", sft, reward_model=reward, options=LORA)
    assert 1.5 < frozen_copies(objective) < 2
    torch.testing.assert_close(rewards(objective.judge.model, GROUPS).cpu(), rewards(Source(reward).scorer(), GROUPS))


@pytest.mark.parametrize("method", ["sft", "dpo", "ppo", "rloo"])
def test_only_linear_layers_change_and_by_a_low_rank(run, reward_model, tiny_model, method):
    online = {"episodes": 32, "max_new_tokens": 4, "max_steps": 3} if method in ("ppo", "rloo") else {}
    done = run(method, reward_model=reward_model.path, options=LORA | online)
    before, after = (Source(path).policy().state_dict() for path in (tiny_model, done.path))
    ranks = {name: torch.linalg.matrix_rank(torch.atleast_2d(after[name] - x), atol=1e-5) for name, x in before.items()}
    assert ranks == {name: 2 * ("_proj" in name) for name in before}
