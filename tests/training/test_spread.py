"""Choosing several processes in the launch form."""

import pytest

from rankloop.catalog import services as catalog
from tests import tiny
from tests.cast import load
from training import forecast
from training.algorithms.cost import Machine
from training.models import Run

pytestmark = pytest.mark.once

GIVEN = {"name": "x", "model": "tiny", "preset": "quick", "set-processes": "2", "set-strategy": "fsdp"}


@pytest.fixture
def machine(cast, project, tiny_model, tmp_path, monkeypatch, settings):
    def machine(device, gpus):
        monkeypatch.setattr(forecast, "_this_machine", lambda *_: Machine(device, "fp32", 2**33, 1024, 1e9, gpus))

    settings.REDIS_URL = ""
    catalog.add_folder("tiny", tmp_path / tiny_model)
    load(project, tiny.records())
    return machine


@pytest.mark.parametrize(("method", "runs"), [("all", 3), ("sft", 1)])
def test_the_form_offers_the_choice_once_and_every_run_gets_it(cast, machine, method, runs):
    machine("cuda", 2)
    assert cast.admin.get(f"runs/new/{method}/").content.count(b'name="set-processes"') == 1
    cast.admin.post(f"runs/new/{method}/", **GIVEN)
    assert [(run.options["processes"], run.options["strategy"]) for run in Run.objects.all()] == [(2, "fsdp")] * runs


@pytest.mark.parametrize(
    ("device", "gpus", "said"),
    [("cpu", 0, "4.0\xa0GB for each of 2"), ("cuda", 2, "8.0\xa0GB for each of 2"), ("cuda", 1, "the host has 1")],
)
def test_processes_share_the_cpu_s_memory_and_each_needs_a_gpu(cast, machine, device, gpus, said):
    machine(device, gpus)
    assert said in cast.admin.post("runs/new/sft/forecast/", **GIVEN).content.decode()
