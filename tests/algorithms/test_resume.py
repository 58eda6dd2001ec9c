import pytest
import torch
from safetensors.torch import load_file

from rankloop.errors import Interrupted
from rankloop.ml.process import Channel

ONLINE = {"minibatches": 2, "max_new_tokens": 6, "ptx_length": 16, "kl_target": 0.001, "kl_horizon": 8}
OPTIONS = {
    "sft": {"epochs": 2, "max_new_tokens": 4, "ptx_length": 16},
    "rm": {"epochs": 2},
    "dpo": {"epochs": 2, "max_new_tokens": 4},
    "ppo": ONLINE | {"episodes": 24},
    "rloo": ONLINE | {"episodes": 48, "k": 2},
}


class Killed(BaseException):
    """Ends a run with no chance to save."""


def stopping(how, after):
    def deliver(event):
        if event.get("step") == after and how == "cancel":
            channel.stop.set()
        if event.get("step") == after + 1 and how == "kill":
            raise Killed

    channel = Channel(deliver)
    return channel


@pytest.fixture
def spec(method, reward_model, pretrain_text):
    judged = {"reward_model": reward_model.path}
    return {"rm": {}, "dpo": judged}.get(method, judged | {"pretrain_text": pretrain_text})


@pytest.mark.parametrize(
    ("how", "extra"),
    [("cancel", {}), ("kill", {"precision": "bf16", "lora_rank": 2, "ema": 0.9, "checkpoint_seconds": 0})],
)
@pytest.mark.parametrize(("method", "after"), [("sft", 4), ("rm", 3), ("dpo", 2), ("ppo", 2), ("ppo", 3), ("rloo", 3)])
def test_a_restart_gives_the_same_weights(run, spec, tmp_path, method, after, how, extra):
    spec |= {"options": OPTIONS[method] | extra}
    with pytest.raises((Interrupted, Killed)):
        run(method, channel=stopping(how, after), folder=tmp_path, **spec)
    resumed, straight = run(method, earlier=[tmp_path], **spec), run(method, **spec)
    assert len(resumed.log) == straight.steps - after
    assert resumed.prompts_seen == straight.prompts_seen
    exact = resumed.device.startswith("cpu")  # a GPU adds gradients up in no fixed order
    weights = (load_file(f"{each.path}/model.safetensors") for each in (resumed, straight))
    torch.testing.assert_close(*weights, atol=0 if exact else 1e-3, rtol=0)
    assert resumed.metrics == pytest.approx(straight.metrics, abs=0 if exact else 0.05)


def test_only_the_newest_save_of_all_attempts_is_kept(run, tmp_path):
    folders, options = [tmp_path / name for name in "cba"], {"epochs": 3, "checkpoint_seconds": 0, "validations": 9}
    for attempt, folder in enumerate(reversed(folders)):
        folder.mkdir()
        with pytest.raises(Killed):
            run(
                "rm",
                channel=stopping("kill", 2 + 2 * attempt),
                folder=folder,
                earlier=folders[3 - attempt :],
                options=options,
            )
        (folder / ".resume.safetensors.0000.partial").touch()
    left = sorted(str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*safetensors*"))
    assert left == ["c/.resume.safetensors.0000.partial", "c/good.safetensors", "c/resume.safetensors"]
