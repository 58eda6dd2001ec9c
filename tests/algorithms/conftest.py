from types import SimpleNamespace

import pytest

from rankloop.ml.process import Channel
from tests import tiny
from training.algorithms.train import prepare, train


def make_spec(method, model, folder, records=None, options=None, **more):
    return {
        "method": method,
        "model": model,
        "folder": folder,
        "snapshot": tiny.write_lines(folder / "snapshot.jsonl", records or tiny.records()),
        "options": {"precision": "fp32", "batch_size": 4, "learning_rate": 3e-3, **(options or {})},
        **more,
    }


@pytest.fixture(scope="session")
def run(tmp_path_factory, tiny_model):
    """Train in this process, as the training subprocess would."""

    def run(method, records=None, channel=None, options=None, **spec):
        folder = spec.pop("folder", None) or tmp_path_factory.mktemp(method)
        events = []
        spec = make_spec(method, spec.pop("model", tiny_model), folder, records, options, **spec)
        result = train(spec, channel or Channel(events.append))
        steps = [event["values"] for event in events if "learning_rate" in event.get("values", {})]
        counts = next((event["counts"] for event in events if event["event"] == "started"), None)
        return SimpleNamespace(**result, path=str(folder / "model"), log=steps, counts=counts, events=events)

    return run


@pytest.fixture(scope="session")
def reward_model(run):
    return run("rm", options={"epochs": 8})


@pytest.fixture(scope="session")
def pretrain_text(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "pretrain.txt"
    path.write_text("the quick brown fox jumps over the lazy dog\n" * 20)
    return path


@pytest.fixture
def build(tmp_path, tiny_model):
    """A method's objective, before its first step."""
    return lambda method, model=tiny_model, **spec: prepare(make_spec(method, model, tmp_path, **spec))[0]
