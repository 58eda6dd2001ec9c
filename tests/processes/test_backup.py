import json
import threading
import zipfile
from collections import Counter
from pathlib import Path

import pytest
import requests

from tests import tiny
from tests.cast import tasks
from tests.install import new_install
from tests.waiting import eventually


def label(address, token, acknowledged, stop):
    session = requests.Session()
    session.headers["Authorization"] = f"Token {token}"
    while not stop.is_set():
        task = session.post(f"{address}/api/v1/projects/p/next/").json()
        ranks = {each["id"]: rank for rank, each in enumerate(task["candidates"], 1)}
        session.post(
            f"{address}/api/v1/assignments/{task['assignment']}/ranking/", json={"ranks": ranks}
        ).raise_for_status()
        acknowledged.append(task["prompt"][0]["content"])


def everything(install):
    labels = install.json("export", "p", "--format", "native", "--all", "--names")
    frozen = install.json("export", "p", "--format", "native", "--snapshot", "v1")
    return labels, frozen, install.json("search", "notes", "owl"), install.json("job", "log", 1)


@pytest.mark.once_on_postgresql
def test_a_backup_made_during_labeling_moves_to_a_bucket_and_back(install, bucket, tmp_path):
    """On the pass with PostgreSQL, also from SQLite to it and back."""
    with new_install(tmp_path / "laptop", sqlite=True) as laptop:
        laptop.json("import", "p", tiny.write_lines(tmp_path / "p.jsonl", [*tiny.records(), *tasks(1500)]))
        laptop.json("snapshot", "create", "p")
        laptop.json("index", "notes", tiny.write_lines(tmp_path / "n.jsonl", [{"_id": "a", "text": "owl"}]))
        laptop.json("user", "add", "me", "--role", "labeler")
        token, acknowledged, stop = laptop.json("user", "token", "me")["token"], [], threading.Event()
        labeler = threading.Thread(target=label, args=[laptop.serve()[1], token, acknowledged, stop])
        labeler.start()
        eventually(lambda: acknowledged)
        before = list(acknowledged)
        laptop.json("backup", tmp_path / "first.zip")
        during = len(acknowledged)
        stop.set()
        labeler.join()
        original = everything(laptop)
    assert (tmp_path / "first.zip").stat().st_mode & 0o777 == 0o600

    install.env |= bucket.env
    install.json("restore", tmp_path / "first.zip")
    restored = everything(team := install.host("other"))
    assert restored[1:] == original[1:]
    pairs = Counter(
        x["prompt"][0]["content"] for x in team.json("export", "p", "--format", "pairs", "--all") if x["k"] == 4
    )
    assert (set(pairs.values()), set(before) <= pairs.keys(), len(before) < during) == ({6}, True, True)
    assert team.json("import", "p", tiny.write_lines(tmp_path / "more.jsonl", [{"prompt": "New"}]))["prompts"] == 1
    assert "holds data already" in install.call("restore", tmp_path / "first.zip").stderr

    team.json("backup", tmp_path / "second.zip")
    with new_install(tmp_path / "again", sqlite=True) as again:
        again.json("restore", tmp_path / "second.zip")
        assert everything(again) == everything(team)


@pytest.mark.once
def test_a_damaged_or_later_backup_is_refused_and_leaves_the_install_empty(install, tmp_path):
    with zipfile.ZipFile(good := Path(__file__).parent.parent / "stored" / "v1" / "backup.zip") as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}

    def refusal(changed):
        with zipfile.ZipFile(tmp_path / "changed.zip", "w") as archive:
            for name, content in (entries | changed).items():
                archive.writestr(name, content)
        return install.call("restore", tmp_path / "changed.zip").stderr

    about = json.loads(entries["backup.json"])
    assert "later version" in refusal({"backup.json": json.dumps(about | {"migrations": [["jobs", "9999_new"]]})})
    assert "rows of training_point are missing" in refusal(
        {"tables/training_point.jsonl": "", "files/../../../out": "x"}
    )
    assert not list(tmp_path.rglob("out"))
    (tmp_path / "cut.zip").write_bytes(good.read_bytes()[:50_000])
    assert "not a whole backup" in install.call("restore", tmp_path / "cut.zip").stderr
    assert install.json("restore", good)["files"] > 20
