"""A run in two processes, on gloo, against the same run in one."""

import json
import shutil
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file

from rankloop.errors import Interrupted
from rankloop.ml.process import Channel
from tests import several, tiny
from tests.algorithms.conftest import make_spec
from training.algorithms.train import train

STRATEGIES = ("ddp", "fsdp")
# Nine prompts make steps of 5 and 4, or of 4, 4 and 1, which leaves a process with none. Most passes hold one prompt.
COMMON = {"device": "cpu", "learning_rate": 1e-3, "micro_batch_tokens": 64, "max_grad_norm": 0.5, "validations": 1}
WRITES = {"max_new_tokens": 4, "sample_prompts": 3}
ONLINE = WRITES | {"minibatches": 2, "batch_size": 3, "ptx_length": 16, "kl_target": 0.001, "kl_horizon": 8}
RUNS = {
    "sft": ("sft", "llama", WRITES | {"ptx_length": 16, "ema": 0.5}),
    "rm": ("rm", "llama", {"weight_decay": 0.1}),
    "ppo": ("ppo", "llama", ONLINE | {"episodes": 10}),
    "dpo": ("dpo", "llama", WRITES | {"batch_size": 5, "gradient_checkpointing": True}),
    "rloo": ("rloo", "llama", ONLINE | {"episodes": 8, "k": 2, "lora_rank": 2}),
    "not-packed": ("sft", "gemma2", WRITES | {"sample_prompts": 1, "lora_rank": 2}),
    "bf16": ("rm", "llama", {"precision": "bf16", "max_steps": 1, "micro_batch_tokens": 1}),
}


def attempt(spec, stop_after=None):
    events = []

    def deliver(event):
        events.append(event)
        if event["event"] == "metrics" and event["step"] == stop_after:
            channel.stop.set()

    channel = Channel(deliver)
    return train(spec, channel) | {"events": events, "folder": spec["folder"]}


@pytest.fixture(scope="module")
def spec(tmp_path_factory, tiny_model, reward_model, pretrain_text):
    models = {"llama": tiny_model, "gemma2": tiny.model(tmp_path_factory.mktemp("gemma2"), "gemma2")}

    def spec(name, options=None, **more):
        method, kind, own = RUNS[name]
        more |= {"reward_model": reward_model.path} if name in ("sft", "ppo", "rloo") else {}
        more |= {"pretrain_text": pretrain_text} if name in ("sft", "ppo") else {}
        folder = tmp_path_factory.mktemp(name)
        return make_spec(method, models[kind], folder, options=COMMON | own | (options or {}), **more)

    return spec


@pytest.fixture(scope="module")
def runs(spec, tmp_path_factory):
    ddp, fsdp = ({"processes": 2, "strategy": strategy} for strategy in STRATEGIES)
    cases = {f"{name} {how['strategy']}": spec(name, how) for name in RUNS for how in (ddp, fsdp)}
    with pytest.raises(Interrupted):
        attempt(begun := spec("ppo"), stop_after=1)
    cases["second"] = spec("ppo", fsdp, earlier=[begun["folder"]], stop_after=2)
    cases["third"] = spec("ppo", ddp, earlier=[cases["second"]["folder"]], stop_after=3)
    cases["stopped"] = spec("sft", fsdp, stop_after=1)
    cases["resumed"] = spec("sft", fsdp, earlier=[cases["stopped"]["folder"]])
    cases["tight"] = spec("ppo", ddp, tight=True)
    with pytest.raises(Interrupted):
        attempt(begun := spec("rm"), stop_after=1)
    hosts, folder = {"hosts": 2, "strategy": "fsdp"}, tmp_path_factory.mktemp("launch")
    other = spec("rm", hosts, earlier=[])
    other["model"] = shutil.copytree(other["model"], folder / "copy")
    cases["apart"] = spec("rm", hosts, earlier=[begun["folder"]], elsewhere=other)
    with several.started("tests.several:start", {"each": "cases", "cases": cases}, folder) as child:
        alone = {name: attempt(spec(name)) for name in RUNS}
        found = json.loads(child.stdout.readlines()[-1])["result"]
    two = {name: found[name] | {"folder": x["folder"]} for name, x in cases.items()}
    return SimpleNamespace(alone=alone, two=two, elsewhere=other["folder"])


def reported(run):
    return [event for event in run["events"] if event["event"] == "metrics"]


def weights(run):
    return load_file(run["folder"] / "model" / "model.safetensors")


def assert_same(run, expected, events=None):
    """AdamW moves a weight by about 1e-3 a step whatever its gradient's size, so the logged norms check that."""
    for ours, theirs in zip(events or reported(run), reported(expected), strict=True):
        assert ours["values"] == pytest.approx(theirs["values"], rel=1e-3, abs=2e-5)
        assert [x["response"] for x in ours.get("samples", [])] == [x["response"] for x in theirs.get("samples", [])]
    torch.testing.assert_close(weights(run), weights(expected), atol=1e-4, rtol=0)
    assert run["prompts_seen"] == expected["prompts_seen"]


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("name", RUNS)
def test_two_processes_give_the_update_of_one(runs, name, strategy):
    run, expected = runs.two[f"{name} {strategy}"], runs.alone[name]
    assert run["device"].endswith(f"2 processes under {strategy.upper()}")
    assert_same(run, expected)
    ours, theirs = (json.loads((x["folder"] / "model" / "config.json").read_text()) for x in (run, expected))
    assert ours.pop("reward_shift", 0) == pytest.approx(theirs.pop("reward_shift", 0), abs=1e-4)
    assert ours == theirs


@pytest.mark.parametrize("name", RUNS)
def test_fsdp_gives_each_process_half_of_the_parameters_gradients_and_moments(runs, name):
    whole, _ = runs.two[f"{name} ddp"]["held"]
    first, second = runs.two[f"{name} fsdp"]["held"]
    for part in ("parameters", "gradients", "moments"):
        assert first[part] + second[part] == whole[part]
        assert first[part] == pytest.approx(whole[part] / 2, rel=0.01)


def test_a_stop_that_reaches_one_process_saves_a_state_that_resumes_exactly(runs):
    stopped, resumed, straight = (runs.two[name] for name in ("stopped", "resumed", "sft fsdp"))
    assert reported(stopped)[-1]["step"] == 1
    assert reported(stopped) + reported(resumed) == reported(straight)
    torch.testing.assert_close(weights(resumed), weights(straight), atol=0, rtol=0)


def test_a_run_goes_from_one_process_to_fsdp_to_ddp_and_back(runs, spec):
    second, third = runs.two["second"], runs.two["third"]
    last, straight = attempt(spec("ppo", earlier=[third["folder"]])), runs.alone["ppo"]
    assert [[event["step"] for event in reported(run)] for run in (second, third, last)] == [[2], [3], [4, 4]]
    assert_same(last, straight, reported(straight)[:2] + reported(second) + reported(third) + reported(last))


def test_one_process_running_out_of_memory_changes_no_result(runs):
    assert runs.two["tight"]["held"][1]["recomputes"]
    assert_same(runs.two["tight"], runs.alone["ppo"])


def test_two_hosts_that_share_no_file_resume_from_the_first_one_s_save(runs):
    run, straight = runs.two["apart"], runs.alone["rm"]
    assert_same(run, straight, reported(straight)[:2] + reported(run))
    assert [path.name for path in runs.elsewhere.iterdir()] == ["snapshot.jsonl"]
