import pytest

from rankloop.ml.attention import PACKED_TYPES
from rankloop.ml.device import Compute
from rankloop.ml.loading import Source
from tests import tiny

ARCHITECTURES = {kind: {"kind": kind} for kind in PACKED_TYPES} | {
    "mistral": {"kind": "mistral", "sliding_window": None},
    "sliding-window": {"kind": "mistral", "sliding_window": 4},
    "alibi": {"kind": "bloom"},
}


@pytest.fixture(scope="session", params=ARCHITECTURES)
def architecture(request, tmp_path_factory):
    return Source(tiny.model(tmp_path_factory.mktemp(request.param), **ARCHITECTURES[request.param]))


@pytest.fixture
def policy(tiny_model):
    return Compute.choose("fp32").place(Source(tiny_model).policy())
