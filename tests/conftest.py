import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests import tiny

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent


def pytest_addoption(parser):
    parser.addoption("--fail-on-skip", action="store_true", help="a test that is skipped fails the run")


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name in ("ml", "algorithms"):
            item.add_marker("once")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--fail-on-skip"):
        report.outcome, report.longrepr = "failed", f"Unexpected skip: {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return tiny.model(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def public_data():
    """Public data sets, which are not part of the repository; docs/development.md lists them."""
    folder = Path(os.environ.get("RANKLOOP_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public data sets are absent; set RANKLOOP_TEST_DATA")
    return folder


@pytest.fixture
def project(db):
    from labeling import projects

    return projects.create("Alpha")


@pytest.fixture
def cast(project):
    from tests.cast import Cast

    return Cast(project)


@pytest.fixture
def install(tmp_path):
    from tests.install import new_install

    with new_install(tmp_path) as install:
        yield install
