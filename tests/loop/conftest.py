import json
from contextlib import ExitStack

import pytest

from rankloop.catalog import services as catalog
from rankloop.ml.process import Channel
from tests import tiny
from tests.servers import local_server


@pytest.fixture
def remote(transactional_db):
    """Adds a model to the catalog whose answer is a function of the last turn."""

    def remote(name, say):
        def answer(_, raw):
            text = say(json.loads(raw)["messages"][-1]["content"])
            return 200, {}, json.dumps({"choices": [{"message": {"content": text}, "finish_reason": "stop"}]}).encode()

        return catalog.add_server(name, stack.enter_context(local_server(answer)), "", "", 4, 10).name

    with ExitStack() as stack:
        yield remote


@pytest.fixture(scope="session")
def likes_a(tmp_path_factory, tiny_model):
    """A reward model that has learned to prefer "aaa a" to "az z", and that to "zzz zz"."""
    from training.algorithms.train import train

    folder = tmp_path_factory.mktemp("likes-a")
    options = {"epochs": 12, "batch_size": 4, "learning_rate": 5e-3, "validations": 0}
    snapshot = tiny.write_lines(folder / "snapshot.jsonl", tiny.records())
    train(
        {"method": "rm", "model": tiny_model, "folder": folder, "snapshot": snapshot, "options": options}, Channel(id)
    )
    return folder / "model"


@pytest.fixture
def reward(transactional_db, likes_a):
    return catalog.add_folder("reward", likes_a).name
