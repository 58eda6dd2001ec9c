import resource

import pytest
import torch
from safetensors.torch import load_file, save_file

from rankloop.errors import Interrupted, Refused
from rankloop.ml.learning import saves
from rankloop.ml.parallel.peers import decoded, encoded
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
@pytest.mark.parametrize(("method", "stops"), [("sft", [4]), ("rm", [3]), ("dpo", [2]), ("ppo", [2, 3]), ("rloo", [3])])
def test_a_restart_gives_the_same_weights(run, spec, tmp_path_factory, method, stops, how, extra):
    """PPO is stopped between two rollouts, and within one. Each attempt goes on from the one before."""
    spec |= {"options": OPTIONS[method] | extra}
    earlier = []
    for after in stops:
        folder = tmp_path_factory.mktemp("attempt")
        with pytest.raises((Interrupted, Killed)):
            run(method, channel=stopping(how, after), folder=folder, earlier=earlier, **spec)
        assert saves.Save("resume.safetensors", folder, []).state()["at"]["step"] == after
        earlier.insert(0, folder)
    resumed, straight = run(method, earlier=earlier, **spec), run(method, **spec)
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


@pytest.fixture
def begun(run, tmp_path):
    with pytest.raises(Interrupted):
        run("rm", channel=stopping("cancel", 1), folder=tmp_path)
    return tmp_path / "resume.safetensors"


def test_each_save_is_announced_once_it_is_whole(run, tmp_path):
    seen = set()

    def deliver(event):
        if event["event"] == "saved" and load_file(tmp_path / event["name"]):
            seen.add(event["name"])

    run("rm", channel=Channel(deliver), folder=tmp_path, options={"checkpoint_seconds": 0})
    assert seen == {"good.safetensors", "resume.safetensors"}


def test_a_save_with_no_version_resumes_and_a_newer_one_is_refused(run, begun):
    tensors = {name: x.clone() for name, x in load_file(begun).items()}
    state = decoded(tensors[saves.STATE])
    assert state.pop("format_version") == 1
    save_file(tensors | {saves.STATE: encoded(state | {"format_version": 2})}, begun)
    with pytest.raises(Refused, match="newer version of Rankloop"):
        run("rm", earlier=[begun.parent])
    save_file(tensors | {saves.STATE: encoded(state)}, begun)
    assert len(run("rm", earlier=[begun.parent]).log) == 2


@pytest.mark.parametrize(("message", "what"), [("Training", "the run's state"), ("Saving", "the trained model")])
def test_a_disk_with_no_room_is_refused_and_the_earlier_save_stays(run, begun, tmp_path_factory, message, what):
    before, limits, folder = begun.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE), tmp_path_factory.mktemp("x")

    def fill(event):
        if event.get("message") == message:
            resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))

    def attempt():
        try:
            run("rm", channel=Channel(fill), folder=folder, earlier=[begun.parent])
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    with pytest.raises(Refused, match=f"The disk has no room for {what}"):
        attempt()
    assert begun.read_bytes() == before
    assert {path.name for path in folder.iterdir()} <= {"snapshot.jsonl", "good.safetensors"}


def test_a_stop_after_the_last_step_lets_the_model_be_saved(run):
    channel = Channel(lambda event: event.get("message") == "Saving" and channel.stop.set())
    assert load_file(f"{run('rm', channel=channel).path}/model.safetensors")
