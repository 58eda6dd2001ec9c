"""This process and a worker, as two hosts that share the database and a bucket, and no folder."""

import io
import json
import os
from datetime import timedelta
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from django.db import connection, transaction
from django.utils import timezone

from labeling import generation, snapshots
from labeling.models import Candidate, Task
from rankloop import storage
from rankloop.catalog import services as catalog
from rankloop.jobs import followers, sharing
from rankloop.jobs.models import Job, Worker
from retrieval import building, corpora, searching
from tests import tiny
from tests.cast import finish, load
from tests.install import Install
from tests.waiting import eventually
from training import launching


@pytest.fixture
def worker(move_to, tmp_path):
    name, server = connection.settings_dict["NAME"], os.environ["DATABASE_URL"]
    (tmp_path / "other").mkdir()
    other = Install(
        tmp_path / "other", urlsplit(server)._replace(path=name).geturl() if server else f"sqlite:///{name}"
    )
    process = other.start("worker")
    eventually(Worker.objects.exists)
    yield other
    process.terminate()
    process.wait()
    print(process.output())


@pytest.fixture
def lead(monkeypatch):
    """Run a job here, and stand still after its first part until a follower has finished one."""
    take = sharing.Sharing._next

    def after_the_follower(self, *arguments):
        if self.parts.exists():
            eventually(lambda: self.parts.filter(done=True).count() > 1 or followers.of(self.leader).exclude(error=""))
        return take(self, *arguments)

    monkeypatch.setenv("RANKLOOP_ADDRESS", "127.0.0.1")
    monkeypatch.setattr(sharing, "WORTH_SECONDS", 0)
    monkeypatch.setattr(sharing.Sharing, "_next", after_the_follower)

    def lead(start):
        with transaction.atomic():  # so that the worker's dispatcher leaves it alone
            Job.objects.filter(pk=(job := start()).pk).update(published_at=timezone.now() + timedelta(hours=1))
        assert finish(job).state == "succeeded", job.log()
        assert not followers.of(job).exclude(error="").values_list("error")
        return job

    return lead


@pytest.mark.once
def test_generation_is_shared_and_each_prompt_gets_one_task(worker, lead, project, tiny_model):
    load(project, [{"prompt": f"Question {i}"} for i in range(60)] + [{"prompt": "x" * 2000}])
    catalog.add_folder("tiny", Path(tiny_model))
    job = lead(lambda: generation.start(project, ["tiny"], 2, {"max_new_tokens": 6}, None))
    assert job.result == {"tasks": 60, "candidates": 120, "fewer_than_k": 0, "no_choice": 0, "too_long": 1}
    assert (len(set(Task.objects.values_list("prompt"))), Candidate.objects.count()) == (60, 120)
    eventually(lambda: not followers.of(job).get().active)


@pytest.mark.once_on_postgresql
def test_embedding_is_shared_and_gives_the_vectors_of_one_process(worker, lead, tiny_encoder, indexed):
    texts = {f"{i:04}": f"Passage {i} " + "word " * (i % 7) for i in range(900)}
    rows = "".join(json.dumps({"_id": key, "text": text}) + "\n" for key, text in texts.items()).encode()
    catalog.add_folder("encoder", Path(tiny_encoder))
    corpus, change = corpora.create("notes", ""), building.check(building.Change(encoder="encoder"), None)
    lead(lambda: building.start(corpus, [("rows.jsonl", io.BytesIO(rows))], change))
    alone = np.load(Path(indexed(texts, encoder=tiny_encoder).folder, "vectors.npy"))
    np.testing.assert_allclose(searching.opened(corpus).dense.vectors, alone, atol=2e-3)


@pytest.mark.once
def test_a_run_takes_two_hosts_and_its_checkpoint_reaches_a_third(worker, lead, project, tiny_model, move_to):
    load(project, tiny.records())
    catalog.add_folder("tiny", Path(tiny_model))
    finish(snapshots.take(project).job)
    request = launching.Request("sft", "spread", "tiny", snapshot="v1", settings={"hosts": 2, "validations": 0})
    job = lead(lambda: launching.launch(project, request, None).job)
    assert (job.result["steps"] > 0, followers.of(job).get().slot != job.slot) == (True, True)
    move_to("third")
    assert Path(storage.local(catalog.resolve("spread", None).location), "model.safetensors").exists()
