import pytest
from hypothesis import settings

from tests import tiny

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return tiny.model(tmp_path_factory.mktemp("tiny"))
