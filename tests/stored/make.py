"""Stores a small install as this version leaves it, for every later one to open: python -m tests.stored.make FOLDER.

Run it when a stored format changes, into a new folder. The folders that are there are never made again.
"""

import json
import shutil
import sqlite3
import sys
import zipfile
from contextlib import closing
from pathlib import Path

from tests import tiny
from tests.install import Install

WORK = Path("/tmp/rankloop-sample")  # its name ends up in the database
PROMPT, RESPONSES = [{"role": "user", "content": "Question 1"}], ["aaa a", "zzz zz"]
LABEL = """
from django.test.utils import setup_test_environment
from labeling import projects
from tests.cast import Cast
setup_test_environment()
cast = Cast(projects.find("sample"))
cast.labeler.rank(comment="Ranked by a script: caf\\u00e9 \\u5317\\u4eac")
cast.labeler.next()
print(cast.labeler.token)
"""


def scores(install):
    from rankloop.ml.device import Compute
    from rankloop.ml.rewarding import scorer

    [folder] = install.home.glob("checkpoints/reward-*")
    return scorer(str(folder), Compute.choose("fp32", "cpu"))([({"prompt": PROMPT}, RESPONSES)])[0]


def contents(install):
    return {
        "labels": install.json("export", "sample", "--format", "native", "--all", "--names"),
        "snapshot": install.json("export", "sample", "--format", "pairs", "--snapshot", "v1"),
        "hits": install.json("search", "notes", "owl", "--method", "bm25"),
    }


def fill(install):
    model, encoder = tiny.model(WORK / "model"), tiny.sentence_encoder(WORK / "encoder")
    rows = [
        *tiny.records(),
        {"prompt": "Open 1", "responses": ["A", "B", "C"]},
        {"prompt": "2", "responses": ["A", "B"]},
    ]
    install.json("import", "sample", tiny.write_lines(WORK / "sample.jsonl", [*rows, {"no": "prompt"}]))
    notes = [{"_id": name, "text": f"The {name} is an animal."} for name in ("owl", "fox", "elk")]
    install.json("index", "notes", tiny.write_lines(WORK / "notes.jsonl", notes), "--encoder", encoder)
    token = install.call("shell", "--no-imports", "-c", LABEL).stdout.strip()
    install.json("train", "rm", "sample", "--model", model, "--name", "reward")
    waiting = install.json("assist", "audit", "sample", "--model", "reward", "--detach")["job"]
    with closing(sqlite3.connect(install.home / "rankloop.sqlite3", isolation_level=None)) as database:
        database.executescript("UPDATE jobs_job SET slot = ''; VACUUM")
    return {"token": token, "waiting": waiting, "scores": scores(install), **contents(install)}


def main(target):
    WORK.mkdir()
    try:
        expected = fill(install := Install(WORK, ""))
        target.mkdir()
        (target / "expected.json").write_text(json.dumps(expected) + "\n")
        with zipfile.ZipFile(target / "home.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            for path in sorted(install.home.rglob("*")):
                if path.is_file() and path.name != "secret_key" and path.parent.name != "slots":
                    archive.write(path, path.relative_to(install.home))
        install.json("backup", target.resolve() / "backup.zip")
    finally:
        shutil.rmtree(WORK)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
