"""A disk that fills up. The home is a small tmpfs, mounted in a namespace of its own, which needs no root."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.common import write_lines
from benchmarks.survive.labelers import tasks
from benchmarks.survive.setups import Setup
from tests import tiny

ROOM = (4_000_000, 200_000, 0)  # bytes left free as the command starts; each command needs more


def full(setup: Setup) -> Iterator[str]:
    tiny.model(setup.folder / "tiny", hidden_size=256, vocab_size=4096)
    (home := setup.home("operator")).mkdir()
    inside = f'mount -t tmpfs -o size=256m tmpfs "$RANKLOOP_HOME" && exec "$0" -m {__name__} "$1"'
    command = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", inside, sys.executable, setup.folder]
    done = subprocess.run(command, env=os.environ | setup.env | {"RANKLOOP_HOME": str(home)}, capture_output=True)
    yield from done.stdout.decode().splitlines()
    assert not done.returncode, done.stderr.decode()[-3000:]


def call(*arguments: Any) -> "subprocess.CompletedProcess[str]":
    command = [sys.executable, "-m", "rankloop", *map(str, arguments), "--json"]
    return subprocess.run(command, capture_output=True, text=True)


def run(*arguments: Any) -> Any:
    done = call(*arguments)
    assert not done.returncode, done.stderr
    return json.loads(done.stdout)


def main(folder: Path, home: Path) -> None:
    def notes(count: int) -> Path:
        return write_lines(folder / "notes.jsonl", ({"_id": str(i), "text": f"owl {i} n{i}"} for i in range(count)))

    run("model", "add", "tiny", folder / "tiny")
    run("import", "small", write_lines(folder / "small.jsonl", tiny.records()))
    run("import", "p", write_lines(folder / "p.jsonl", tasks(1000, labelled=True)))
    train = ["train", "sft", "small", "--model", "tiny", "--set=validations=0", "--name"]
    export = ["export", "p", "--format", "pairs", "-o", home / "pairs.jsonl"]
    files = [*Path(run(*train, "before")["path"]).iterdir(), Path(run(*export)["path"])]
    run("index", "notes", notes(3))

    def state() -> list[Any]:
        hashes = [hashlib.sha256(path.read_bytes()).hexdigest() for path in files]
        return [hashes, run("search", "notes", "owl"), run("model", "list")]

    before = state()
    commands = {"checkpoint": [*train, "after"], "export": export, "index": ["index", "notes", notes(60_000)]}
    for name, command in commands.items():
        messages = set()
        for room in ROOM:
            with (home / "filler").open("wb") as filler:
                os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage(home).free - room)
            done = call(*command)
            (home / "filler").unlink()
            message = done.stderr.strip().rpartition("\n")[2]
            clear = "Traceback" not in done.stderr and re.search("disk is full|no space left", message, re.I)
            assert (done.returncode, bool(clear), state()) == (1, True, before), (name, room, done.stderr)
            assert not list(home.rglob("*.partial")), (name, room)
            messages.add(message)
        print(f"{name}: {' / '.join(sorted(messages))}", flush=True)
    for command in commands.values():
        run(*command)
    print("What existed was unchanged each time, and with room again each command worked.")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(os.environ["RANKLOOP_HOME"]))
