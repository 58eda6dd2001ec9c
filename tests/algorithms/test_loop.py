"""What every method gets from the loop: the moving average, and the handling of divergence and lack of memory."""

import pytest
import torch
from safetensors.torch import load_file

from rankloop.errors import Refused
from rankloop.ml.device import Compute
from rankloop.ml.forward import network
from rankloop.ml.learning import loop
from rankloop.ml.loading import Source
from rankloop.ml.parallel.peers import out_of_memory
from training.algorithms.reward import Reward

CONSTANT = {"warmup": 0, "final_rate": 1, "validations": 0}
ONLINE = {"episodes": 32, "minibatches": 2, "max_new_tokens": 6, "sample_prompts": 3}


def weights(done):
    return load_file(f"{done.path}/model.safetensors")


def test_the_moving_average_is_validated_and_saved_but_not_trained_on(run):
    first, second = (run("rm", options=CONSTANT | {"max_steps": steps}) for steps in (1, 2))
    averaged = run("rm", options=CONSTANT | {"max_steps": 2, "ema": 0.5, "validations": 2})
    expected = {name: (weights(first)[name] + 2 * x) / 3 for name, x in weights(second).items()}
    torch.testing.assert_close(weights(averaged), expected)
    assert averaged.log == second.log
    again = run("rm", model=averaged.path, options={"max_steps": 1})
    assert again.metrics["initial_validation_loss"] == pytest.approx(averaged.metrics["validation_loss"], abs=1e-5)


def test_a_start_that_gives_nan_is_refused(run, tmp_path, tiny_model):
    source = Source(tiny_model)
    model = source.policy()
    model.model.norm.weight.data[0] = torch.nan
    source.save_policy(model, tmp_path)
    with pytest.raises(Refused, match="after step 0: train_loss became nan"):
        run("sft", model=str(tmp_path), options={"validations": 0})
    with pytest.raises(Refused, match="after step 0: validation_loss became nan"):
        run("rm", model=str(tmp_path))


def test_a_nan_ends_the_run_with_the_last_good_weights(run, monkeypatch):
    expected, losses = run("rm", options=CONSTANT | {"epochs": 3, "max_steps": 3}), Reward.losses

    def spoiled(self, step, log):
        if step == 4:
            self.scorer.model.score.weight.data[0, 0] = torch.nan
        return losses(self, step, log)

    monkeypatch.setattr(Reward, "losses", spoiled)
    monkeypatch.setattr(loop, "KEEP_PAUSE", 0)
    done = run("rm", options=CONSTANT | {"epochs": 3})
    assert done.stopped == "Stopped after step 4: train_loss became nan; try a lower learning_rate."
    assert done.metrics["kept_step"] == 3
    torch.testing.assert_close(weights(done), weights(expected))


@pytest.mark.parametrize("method", ["ppo", "rloo"])
def test_a_runaway_kl_ends_the_run_with_weights_whose_kl_was_within_the_limit(run, reward_model, monkeypatch, method):
    monkeypatch.setattr(loop, "KEEP_PAUSE", 0)
    options = ONLINE | CONSTANT | {"episodes": 4000, "kl_coef": 0, "learning_rate": 1e-2, "max_kl": 4}
    done = run(method, reward_model=reward_model.path, options=options)
    assert "the KL ran away" in done.stopped
    assert done.metrics["kept_step"] == done.steps - 2  # the start of the rollout before
    expected = run(method, reward_model=reward_model.path, options=options | {"max_steps": done.steps - 2})
    torch.testing.assert_close(weights(done), weights(expected))


@pytest.fixture
def limit_memory(monkeypatch):
    """Longer passes than this ask for more memory than any machine has; checkpointing allows ten times more."""
    forward = network.forward

    def limit(tokens):
        def limited(model, ids, *more):
            if len(ids) > tokens * (1 if torch.is_grad_enabled() and not network.recomputes(model) else 10):
                torch.empty(2**60, dtype=torch.uint8, device=model.device)
            return forward(model, ids, *more)

        monkeypatch.setattr(network, "forward", limited)

    return limit


@pytest.mark.parametrize("method", ["sft", "rm", "dpo", "ppo", "rloo"])
def test_running_out_of_memory_shrinks_the_passes_and_changes_no_result(
    run, reward_model, limit_memory, capsys, method
):
    spec = {"options": {"max_steps": 2, "learning_rate": 1e-4, "validations": 0}}
    if method in ("ppo", "rloo"):
        spec = {"options": spec["options"] | ONLINE, "reward_model": reward_model.path}
    roomy = run(method, **spec)
    limit_memory(20)
    tight = run(method, **spec)
    assert "recompute=True" in capsys.readouterr().out
    assert tight.log == [pytest.approx(step, rel=1e-3, abs=1e-5) for step in roomy.log]


def test_what_cannot_fit_is_refused_with_the_remedy(run, limit_memory):
    limit_memory(1)
    with pytest.raises(Refused, match="does not fit in memory; lower max_length"):
        run("rm", options={"validations": 0})


def test_other_errors_are_not_taken_for_lack_of_memory():
    with pytest.raises(RuntimeError, match="size") as caught:
        torch.ones(2) + torch.ones(3)
    assert not out_of_memory(caught.value)


@pytest.mark.parametrize(
    ("cuda", "mps", "features", "chosen"),
    [
        (False, False, {"avx2": True}, "cpu in fp32"),
        (False, False, {"amx_bf16": True}, "cpu in bf16"),
        (False, True, {}, "mps in bf16"),
        (True, False, {"amx_bf16": True}, "cuda in fp32"),
    ],
)
def test_the_device_and_its_fast_precision_are_chosen(monkeypatch, cuda, mps, features, chosen):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: including_emulation)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    monkeypatch.setattr(torch.backends.mps, "is_macos_or_newer", lambda *_: True)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: features)
    assert str(Compute.choose()) == chosen
    with pytest.raises(Refused, match="has no"):
        Compute.choose(device="cuda" if mps else "mps")
