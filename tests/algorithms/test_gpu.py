"""The code that only a GPU takes, on a mock of one. It shows where tensors are, and nothing of CUDA's kernels."""

from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from types import SimpleNamespace

import pytest
import torch

from rankloop.errors import Interrupted
from rankloop.ml.device import Compute
from rankloop.ml.process import Channel
from retrieval.engine.encoders import tower
from retrieval.generators.candidates import ask
from retrieval.generators.options import RAG_MODES
from tests import tiny
from tests.algorithms.mock_gpu import GPU, MockGPU
from training.algorithms import machine

WRITES = {"max_new_tokens": 3, "sample_prompts": 2}
ONLINE = WRITES | {"minibatches": 2, "ptx_length": 8, "episodes": 16}
RUNS = {
    "sft": ("sft", "gpt2", WRITES | {"ptx_length": 8, "ema": 0.5}),
    "not-packed": ("sft", "gemma2", WRITES),
    "rm": ("rm", "llama", {}),
    "rm-encoder": ("rm", "bert", {}),
    "dpo": ("dpo", "llama", WRITES),
    "ppo": ("ppo", "llama", ONLINE | {"lora_rank": 2}),
    "rloo": ("rloo", "llama", ONLINE | {"k": 2}),
    "dpr": ("dpr", "encoder", {}),
    "rag": ("rag", "t5", {"passages": 2, "max_new_tokens": 3}),
}


@pytest.fixture
def gpu(monkeypatch):
    choose = Compute.choose

    @contextmanager
    def gpu():
        with monkeypatch.context() as patch, MockGPU():
            patch.setattr(Compute, "choose", lambda *given: replace(choose(*given), device=GPU))
            patch.setattr(machine, "peak", lambda *_: 1.0)
            patch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(total_memory=2**33))
            patch.setattr(torch.cuda, "mem_get_info", lambda: (2**33, 2**33))
            patch.setattr(torch.backends.cuda, "is_built", lambda: False)
            yield

    return gpu


@pytest.fixture(scope="module")
def corpus(indexed, tiny_encoder):
    made = indexed({str(i): f"Question {i} aaa" + " a" * i for i in range(4)}, encoder=tiny_encoder)
    return {"folder": made.folder, "encoders": {"passage": {"name": "e"}}, "query": tiny_encoder}


def test_the_mock_refuses_what_cuda_does():
    with MockGPU():
        there = torch.ones(2).to("cuda")
        assert (there[torch.tensor([0])].device, there.cpu().device.type) == (GPU, "cpu")
        for fault in (lambda: there + torch.ones(2), there.numpy, lambda: torch.ones(2)[there.long()]):
            with pytest.raises(AssertionError):
                fault()


@pytest.mark.parametrize("name", RUNS)
def test_a_run_that_is_stopped_and_resumed_on_a_gpu_is_the_run_on_a_cpu(
    run, gpu, name, tmp_path, tiny_model, tiny_encoder, tiny_t5, reward_model, pretrain_text, corpus
):
    method, kind, options = RUNS[name]
    made = {"llama": tiny_model, "encoder": tiny_encoder, "t5": tiny_t5}
    model = made.get(kind) or (tiny.encoder if kind == "bert" else tiny.model)(tmp_path / "start", kind)
    spec = {"model": model, "index": corpus, "options": options | {"max_steps": 2, "validations": 1}}
    spec |= {"reward_model": reward_model.path} if name in ("sft", "ppo", "rloo") else {}
    spec |= {"pretrain_text": pretrain_text} if name in ("sft", "ppo") else {}
    spec |= {"guard": reward_model.path} if name == "rloo" else {}
    channel = Channel(lambda event: event.get("step") == 1 and channel.stop.set())
    with gpu():
        with pytest.raises(Interrupted):
            run(method, channel=channel, folder=tmp_path, **spec)
        there = run(method, earlier=[tmp_path], **spec)
    assert there.device == "cuda:0 in fp32"
    assert there.metrics == pytest.approx(run(method, **spec).metrics, rel=1e-3, abs=1e-4)


@pytest.mark.parametrize(("mode", "beams"), [("cite", 0), *product(RAG_MODES, (0, 2))])
def test_answers_on_a_gpu_are_those_on_a_cpu(gpu, corpus, tiny_model, tiny_t5, mode, beams):
    kind, location = ("policy", tiny_model) if mode == "cite" else ("seq2seq", tiny_t5)
    search = {"folder": corpus["folder"], "method": "bm25"}
    model = {"name": "m", "kind": kind, "location": location, "mode": mode, "search": search}
    options = {"precision": "fp32", "max_new_tokens": 4, "temperature": 1, "beams": beams, "passages": 2}
    spec = {"model": model, "options": options, "questions": ["Question 1", "zebra"]}
    with gpu():
        there = ask(spec, Channel(lambda _: None))
    assert there == ask(spec, Channel(lambda _: None))


def test_vectors_on_a_gpu_are_those_on_a_cpu(gpu, tiny_encoder):
    with gpu():
        there = tower.__wrapped__(tiny_encoder, "passage").vectors([{"text": "fox"}])
    assert there == pytest.approx(tower(tiny_encoder, "passage").vectors([{"text": "fox"}]), abs=0.01)
