import os
import secrets
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from rankloop.ml import resident
from rankloop.ml.process import Channel, collect_seldom
from tests import services, tiny

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
collect_seldom()

ROOT = Path(__file__).parent.parent
ONCE = {"ml": "once_on_postgresql", "engine": "once_on_postgresql", "algorithms": "once", "generators": "once"}


def pytest_addoption(parser):
    parser.addoption("--fail-on-skip", action="store_true", help="a test that is skipped fails the run")


def pytest_collection_modifyitems(items):
    for item in items:
        if mark := ONCE.get(item.path.parent.name):
            item.add_marker(mark)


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
def tiny_encoder(tmp_path_factory):
    return tiny.sentence_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture(scope="session")
def tiny_t5(tmp_path_factory):
    return tiny.seq2seq(tmp_path_factory.mktemp("t5"), feed_forward_proj="gated-gelu", tie_word_embeddings=False)


@pytest.fixture(scope="session", autouse=True)
def _no_process_is_left():
    yield
    resident.stop()


@pytest.fixture(scope="session")
def indexed(tmp_path_factory):
    """Build an index in this process, from {id: text}, or from {file name: bytes}."""
    from retrieval.engine.build import build
    from retrieval.engine.search import Search

    def indexed(given, old=None, deleted=(), encoder=None, query_encoder=None, changed=(), encoding="", **options):
        folder = tmp_path_factory.mktemp("index")
        rows = [{"_id": key, "text": text} for key, text in given.items() if isinstance(text, str)]
        files = [("rows.jsonl", tiny.write_lines(folder / "rows", rows))] if rows else []
        for name, content in given.items():
            if isinstance(content, bytes):
                files.append((name, folder / str(len(files))))
                files[-1][1].write_bytes(content)
        encoders = encoder and {"passage": encoder, "query": query_encoder or encoder}
        spec = {"files": files, "deleted": list(deleted), "encoding": encoding, "options": options, "changed": changed}
        spec |= {"encoders": encoders, "old": old and old.folder, "folder": str(folder / "made")}
        result = build(spec, Channel(lambda _: None))

        def search(query, method="bm25", k=10, **more):
            return Search(spec["folder"], method, query_encoder or encoder or "", **more).hits([query], k)[0]

        return SimpleNamespace(**result, folder=spec["folder"], search=search)

    return indexed


@pytest.fixture(scope="session")
def public_data():
    """Public data sets, which are not part of the repository; CONTRIBUTING.md lists them."""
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


@pytest.fixture(scope="session")
def seaweedfs(tmp_path_factory):
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS's `weed` is not on the PATH")
    with services.seaweedfs(tmp_path_factory.mktemp("seaweedfs")) as env:
        yield env


@pytest.fixture
def bucket(seaweedfs):
    """The environment for an empty prefix of the bucket, and a function that lists its objects."""
    prefix, client = secrets.token_hex(4), services.client(seaweedfs)
    return SimpleNamespace(
        env=seaweedfs | {"RANKLOOP_STORAGE_URL": f"s3://rankloop/{prefix}"},
        objects=lambda: client.list_objects_v2(Bucket="rankloop", Prefix=prefix).get("Contents", []),
    )


@pytest.fixture
def move_to(bucket, settings, monkeypatch, tmp_path, transactional_db):
    """This process uses the bucket, and goes on as the host of the given name."""
    for name, value in bucket.env.items():
        monkeypatch.setenv(name, value)
    settings.STORAGE_URL = bucket.env["RANKLOOP_STORAGE_URL"]

    def move_to(host):
        settings.HOME = tmp_path / host
        settings.HOME.mkdir(exist_ok=True)
        return settings.HOME

    move_to("first")
    return move_to
