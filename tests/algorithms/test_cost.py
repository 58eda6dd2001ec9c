import json
from pathlib import Path

import pytest

from rankloop.errors import Refused
from rankloop.ml.loading import Source
from rankloop.ml.shape import Shape
from tests import tiny
from training.algorithms import train
from training.algorithms.config import METHODS, SFTOptions
from training.algorithms.cost import Cost


@pytest.mark.parametrize("kind", ["gpt2", "llama", "gemma", "bloom"])
def test_the_config_alone_gives_the_number_of_weights(tmp_path, kind):
    path = tiny.model(tmp_path, kind)
    matrices = [p for name, p in Source(path).policy().named_parameters() if p.dim() == 2 and "wpe" not in name]
    assert Shape.of(json.loads(Path(path, "config.json").read_text())).weights == sum(p.numel() for p in matrices)


def test_a_run_plans_for_the_memory_that_there_is(build, tiny_model, monkeypatch):
    cost = Cost(SFTOptions(), Source(tiny_model).shape, None, False)
    monkeypatch.setattr(train, "HEADROOM", 1)
    for tokens, recompute in ((2000, False), (100, True)):
        monkeypatch.setattr(train, "memory", lambda _, tokens=tokens: cost.memory("fp32", tokens, recompute=False))
        assert build("sft", options={"micro_batch_tokens": 1024}).passes.recompute == recompute
    monkeypatch.setattr(train, "memory", lambda _: 2**20)
    with pytest.raises(Refused, match="set lora_rank"):
        build("sft")


def test_fsdp_divides_the_memory_and_ddp_does_not():
    shape = Shape(width=4096, layers=32, query_width=4096, key_width=1024, inner=43008, words=32000, tied=False)
    one, ddp, fsdp = (
        Cost(SFTOptions(**own), shape, None, False).memory("bf16", 0, recompute=True)
        for own in ({}, {"processes": 4}, {"processes": 2, "hosts": 2, "strategy": "fsdp"})
    )
    assert one == ddp
    assert one / 4 < fsdp < one / 2


@pytest.mark.parametrize(
    ("method", "given", "message"),
    [
        ("sft", {"strategy": "fsdp"}, "raise processes or hosts"),
        ("ppo", {"processes": 2, "device": "mps"}, "cannot train on MPS"),
        ("dpr", {"hosts": 2}, "train in one process"),
        ("rag", {"processes": 2}, "train in one process"),
    ],
)
def test_what_cannot_be_spread_is_refused(method, given, message):
    with pytest.raises(Refused, match=message):
        METHODS[method].options.parse(given)
