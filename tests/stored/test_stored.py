"""What earlier versions stored opens whole. Each folder here is one version's; see make.py."""

import json
import os
import zipfile
from pathlib import Path

import pytest

from retrieval.engine.index import Index
from tests.stored import make

VERSIONS = sorted(path.parent for path in Path(__file__).parent.glob("*/expected.json"))
WAYS = ["backup"] if os.environ["DATABASE_URL"] else ["home", "backup"]  # a home's database is SQLite
WHO = "from rankloop.accounts.authentication import *; print(TokenAuthentication().authenticate_credentials({!r})[0])"


def holds(found, expected):
    """A later version may add fields."""
    if isinstance(expected, dict):
        return all(key in found and holds(found[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(holds, found, expected))
    return found == (pytest.approx(expected, abs=1e-5) if isinstance(expected, float) else expected)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("version", VERSIONS, ids=lambda path: path.name)
def test_the_database_snapshot_checkpoint_and_index_open(install, version, way):
    expected = json.loads((version / "expected.json").read_text())
    if way == "home":
        zipfile.ZipFile(version / "home.zip").extractall(install.home)
    else:
        install.json("restore", version / "backup.zip")
    for name, found in (make.contents(install) | {"scores": make.scores(install)}).items():
        assert expected[name]
        assert holds(found, expected[name]), name
    assert Index(*install.home.glob("indexes/*/*")).dense.vectors.shape == (3, 32)
    assert install.call("shell", "--no-imports", "-c", WHO.format(expected["token"])).stdout == "labeler\n"
    if way == "backup" and os.environ["DATABASE_URL"]:  # the job names a checkpoint of a home that has moved since
        assert install.json("job", "wait", expected["waiting"])["result"]["checked"] > 0
