import pytest

from rankloop.ml.device import Compute
from rankloop.ml.forward.network import PACKED_TYPES
from rankloop.ml.loading import Source
from tests import tiny

ARCHITECTURES = {kind: {"kind": kind} for kind in PACKED_TYPES} | {
    "mistral": {"kind": "mistral", "sliding_window": None},
    "sliding-window": {"kind": "mistral", "sliding_window": 4},
    "some-layers-slide": {"kind": "qwen2", "use_sliding_window": True, "sliding_window": 4, "max_window_layers": 1},
    "capped-logits": {"kind": "gemma2", "sliding_window": 4, "final_logit_softcapping": 2.0},
    "alibi": {"kind": "bloom"},
}


@pytest.fixture(scope="session", params=ARCHITECTURES)
def architecture(request, tmp_path_factory):
    return Source(tiny.model(tmp_path_factory.mktemp(request.param), **ARCHITECTURES[request.param]))


@pytest.fixture
def policy(tiny_model):
    return Compute.choose("fp32").place(Source(tiny_model).policy())
