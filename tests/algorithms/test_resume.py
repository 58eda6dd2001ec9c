import pytest
import torch
from safetensors.torch import load_file

from rankloop.errors import Interrupted, Refused
from rankloop.ml.loading import Source
from rankloop.ml.process import Channel

OPTIONS = {
    "sft": {"epochs": 2, "max_new_tokens": 4},
    "rm": {"epochs": 2},
    "ppo": {"episodes": 24, "max_new_tokens": 6, "ptx_length": 16},
}


@pytest.mark.parametrize("extra", [{}, {"precision": "bf16", "lora_rank": 2}])
@pytest.mark.parametrize(("method", "stop_after"), [("sft", 2), ("rm", 3), ("ppo", 2), ("ppo", 3)])
def test_a_restart_gives_the_same_weights(run, reward_model, pretrain_text, tmp_path, method, stop_after, extra):
    spec = {"options": OPTIONS[method] | extra}
    if method == "ppo":
        spec |= {"reward_model": reward_model.path, "pretrain_text": pretrain_text}
    channel = Channel(lambda event: event.get("step") == stop_after and channel.stop.set())
    with pytest.raises(Interrupted):
        run(method, channel=channel, folder=tmp_path, **spec)
    resumed, straight = run(method, earlier=[tmp_path], **spec), run(method, **spec)
    assert len(resumed.log) == straight.steps - stop_after
    assert resumed.prompts_seen == straight.prompts_seen
    exact = not torch.cuda.is_available()  # CUDA adds gradients up in no fixed order
    weights = (load_file(f"{each.path}/model.safetensors") for each in (resumed, straight))
    torch.testing.assert_close(*weights, atol=0 if exact else 1e-3, rtol=0)
    assert resumed.metrics == pytest.approx(straight.metrics, abs=0 if exact else 0.05)


def test_a_loss_that_is_not_a_number_stops_the_run(run, tmp_path, tiny_model):
    source = Source(tiny_model)
    model = source.policy()
    model.model.norm.weight.data[0] = torch.nan
    source.save_policy(model, tmp_path)
    with pytest.raises(Refused, match="became nan"):
        run("sft", model=str(tmp_path), options={"validations": 0})
