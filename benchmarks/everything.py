"""Every route and command on 250 and on 100,000 prompts, in the order of their distance from what the work needs.

    python benchmarks/everything.py oasst/en-validation.jsonl FOLDER [--postgresql URL] [--parts ...] [--only REGEX]

The two installs are built in FOLDER, which takes 5 GB, and are used again if they are there. A request needs 100 ms.
A command needs the start of a bare Django command, that of torch if it runs a model, and if it has to read the whole
project, the time that parsing it as JSON takes. Beside a route stands its status: those of mail and single sign-on
are off here, and answer 404.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import statistics
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import common
import everything_project
import orjson
import psycopg2

HERE = Path(__file__).resolve().parent
REQUEST_SECONDS = 0.1
# Each line runs on what those above it left. A * marks those that have to read the whole project.
COMMANDS = """
    job list
    audit
    audit --user nobody
    doctor --only database
    migrate
    model list
    corpus list
    corpus documents notes
    search notes 'how to learn a language'
    eval search notes {folder}/queries.jsonl --method bm25
    user add new --role labeler --project main
    user disable crew-0
    project main
    study main
    snapshot list main
  * stats main
  * stats main --quality
  * eval leaderboard main
  * export main -o {work}/out.jsonl
  * export main --format pairs --snapshot v1 --split test -o {work}/out.jsonl
  * snapshot diff main v1 v2
  * backup {work}/backup.zip
  * restore {work}/backup.zip
    import main {folder}/more.jsonl
    index notes {folder}/queries.jsonl
  * snapshot create main
  * project main --set duplicate_prefix=100
  * erase main user-0
    round main --preset quick --new --detach
"""
FEW = "--set max_new_tokens=4 --set max_length=256"
TRAIN = "main --snapshot v1 --model base --preset quick --set max_steps=2"
MODELS = f"""
    ask notes 'How to learn a language?' --model base --set max_new_tokens=4
    generate main --model base --set limit=8 {FEW}
    eval models main --model base --set prompts=8 {FEW}
    assist judge main --model google/flan-t5-small --set limit=8
    assist order main --model reward --set among=8
    assist audit main --model main-round-1-rm --set limit=8
"""
TRAINING = f"""
  * train sft {TRAIN} --name sft --set max_new_tokens=4
  * train rm {TRAIN} --name rm
  * train ppo {TRAIN} --name ppo --reward-model reward --set max_new_tokens=4
"""
LINES = {"commands": COMMANDS, "models": MODELS, "training": TRAINING}
PARTS = ["start", "routes", *LINES]
SERVERS = {"serve", "worker", "demo"}  # they do not end; the part `start` times the first
STARTS = ["--help", "job list", "stats main", "snapshot list main", "export --help", "train --help"]
COUNTING = """
import atexit, itertools, sys
from django.db.backends.signals import connection_created
from rankloop.cli import main
count = itertools.count()
def note(execute, *statement):
    next(count)
    return execute(*statement)
connection_created.connect(lambda connection, **_: connection.execute_wrappers.insert(0, note), weak=False)
atexit.register(lambda: print("queries:", next(count), file=sys.stderr))
main()
"""
BARE_COMMAND = """from django.contrib.auth.models import User
from django.core.management import BaseCommand
class Command(BaseCommand):
    requires_system_checks = []
    def handle(self, **options):
        print(User.objects.count())
"""
Figures = dict[str, dict[str, Any]]


class Install:
    """A home, with a database of its own if PostgreSQL's address is given."""

    def __init__(self, home: Path, server: str) -> None:
        self.home, self.server, self.database = home, server, f"everything_{home.name}".replace("-", "_")
        url = server and urlsplit(server)._replace(path=f"/{self.database}").geturl()
        self.env = {"RANKLOOP_HOME": str(home), "DATABASE_URL": url, "REDIS_URL": "", "RANKLOOP_STORAGE_URL": ""}

    def administer(self, statement: str) -> None:
        if self.server:
            with closing(psycopg2.connect(self.server)) as connection:
                connection.autocommit = True
                connection.cursor().execute(statement)

    def remove(self) -> None:
        shutil.rmtree(self.home, ignore_errors=True)
        self.administer(f"DROP DATABASE IF EXISTS {self.database}")

    def script(self, name: str, *arguments: Any) -> bytes:
        env = {"DJANGO_SETTINGS_MODULE": "rankloop.settings", "RANKLOOP_PRIVATE_WEBHOOKS": "1"}
        env |= self.env | {"PYTHONPATH": str(HERE.parent)}
        return subprocess.check_output([sys.executable, HERE / name, *map(str, arguments)], env=os.environ | env)

    def build(self, oasst: Path, prompts: int) -> None:
        if not (self.home / "built").exists():
            self.remove()
            self.administer(f"CREATE DATABASE {self.database}")
            said = self.script("everything_project.py", oasst, prompts, self.home.parent / "models")
            (self.home / "built").write_bytes(said)
        common.measured([sys.executable, "-m", "rankloop", "migrate", "--skip-checks"], self.env)
        print((self.home / "built").read_text().strip(), "(as it was built)", flush=True)

    @contextmanager
    def another(self, name: str, copy: bool) -> Iterator["Install"]:
        (other := Install(self.home.with_name(f"{self.home.name}-{name}"), self.server)).remove()
        other.administer(f"CREATE DATABASE {other.database}" + f" TEMPLATE {self.database}" * copy)
        if copy:  # a snapshot's file is never written to
            shutil.copytree(self.home, other.home, ignore=shutil.ignore_patterns("snapshots"))
            shutil.copytree(self.home / "snapshots", other.home / "snapshots", copy_function=os.link)
        try:
            yield other
        finally:
            other.remove()


def start(small: Install) -> float:
    """Returns the seconds of a bare Django command."""
    with small.another("bare", copy=False) as bare:
        (folder := bare.home / "bare" / "management" / "commands").mkdir(parents=True)
        subprocess.run([sys.executable, "-m", "django", "startproject", "bare", bare.home], check=True)
        (folder / "count.py").write_text(BARE_COMMAND)
        with (bare.home / "bare" / "settings.py").open("a") as file:
            file.write('INSTALLED_APPS += ["bare"]\n')
        manage, env = [sys.executable, bare.home / "manage.py"], {"DJANGO_SETTINGS_MODULE": "bare.settings"}
        common.measured([*manage, "migrate"], env)
        lines = {f"manage.py {name}": ([*manage, name], env) for name in ("count", "check")}
        lines |= {f"rankloop {x}": ([sys.executable, "-m", "rankloop", *x.split()], small.env) for x in STARTS}
        rounds = [{name: common.measured(*line) for name, line in lines.items()} for _ in range(6)][1:]
    found = {
        name: [statistics.median(getattr(each[name], x) for each in rounds) for x in ("seconds", "cpu")]
        for name in lines
    }
    print(f"\n{'Start, median of 5':<34}{'ms':>6}{'CPU ms':>8}  beside a bare project's one query")
    for name, (seconds, cpu) in found.items():
        print(f"{name:<34}{seconds * 1000:>6.0f}{cpu * 1000:>8.0f}{seconds / found['manage.py count'][0]:>7.2f}x")
    with small.another("new", copy=False) as new:
        (server := common.Rankloop(new.home)).env |= new.env
        for name in ("first start of the server", "a later start"):
            with server.serve() as seconds:
                print(f"{name:<34}{seconds * 1000:>6.0f}", flush=True)
    return found["manage.py count"][0]


def commands(install: Install, part: str, only: str, start_seconds: float) -> Figures:
    found: Figures = {}
    with max((install.home / "snapshots").iterdir()).open("rb") as file:
        one_pass = common.seconds(lambda: all(map(orjson.loads, file)))
    with install.another(part, copy=True) as work, install.another(f"{part}-empty", copy=False) as empty:
        common.measured([sys.executable, "-m", "rankloop", "user", "add", "crew-0", "--role", "admin"], work.env)
        for line in filter(lambda line: line and re.search(only, line), map(str.strip, LINES[part].splitlines())):
            arguments = shlex.split(line.lstrip("* ").format(folder=install.home.parent, work=work.home))
            done = common.measured(
                [sys.executable, "-c", COUNTING, *arguments], (empty if "restore" in line else work).env
            )
            found[re.sub(r"\{\w+\}/| --set max_\S+", "", line.lstrip("* "))] = vars(done) | {
                "queries": int(done.errors.rpartition("queries: ")[2].split()[0]),
                "need": start_seconds + one_pass * line.startswith("*"),
                "note": "",
            }
    return found


def show(title: str, small: Figures, large: Figures) -> None:
    print(f"\n{title:<64}{'need':>8}{'small':>8}{'large':>8}{'its CPU':>8}{'ratio':>7}{'queries':>13}{'peak MB':>12}")
    for name, big in sorted(large.items(), key=lambda each: -each[1]["seconds"] / each[1]["need"]):
        little = small[name]
        times = "".join(f"{x * 1000:>8.0f}" for x in (big["need"], little["seconds"], big["seconds"], big["cpu"]))
        counts = f"{big['seconds'] / little['seconds']:>7.1f}{little['queries']:>6}{big['queries']:>7}"
        memory = f"{little['megabytes']:>6.0f}{big['megabytes']:>6.0f}" if "megabytes" in big else ""
        print(f"{name[:63]:<64}{times}{counts}{memory}  {big['note']}".rstrip(), flush=True)


def check_nothing_is_left_out() -> None:
    timed = {line.lstrip("* ").partition(" ")[0] for line in "".join(LINES.values()).splitlines()}
    present = {path.stem for path in HERE.parent.glob("*/management/commands/[a-z]*.py")}
    assert not present - timed - SERVERS, f"no line times {present - timed - SERVERS}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("oasst", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--prompts", type=int, default=100_000)
    parser.add_argument("--postgresql", default="", metavar="URL", help="a server on which to make databases")
    parser.add_argument(
        "--parts",
        nargs="*",
        choices=PARTS,
        default=PARTS[:4],
        help="default: all but training; with none, it only builds",
    )
    parser.add_argument("--only", default="", metavar="REGEX", help="the routes and commands that match")
    given = parser.parse_args()
    check_nothing_is_left_out()
    (folder := given.folder.resolve()).mkdir(exist_ok=True)
    kind = "postgresql" if given.postgresql else "sqlite"
    installs = {size: Install(folder / f"{kind}-{size}", given.postgresql) for size in (250, given.prompts)}
    for size, install in installs.items():
        install.build(given.oasst, size)
    common.write_lines(folder / "more.jsonl", more := list(everything_project.rows(given.oasst, 100, seed=1)))
    asked = [{"_id": f"q{i}", "text": x["prompt"][-1]["content"], "answers": ["the"]} for i, x in enumerate(more)]
    common.write_lines(folder / "queries.jsonl", asked)

    bare = start(installs[250]) if "start" in given.parts else 0.25
    os.environ["OMP_NUM_THREADS"] = "1"  # two are measured at a time
    loading = [sys.executable, "-c", "from transformers import AutoTokenizer, LlamaForCausalLM"]
    torch = common.measured(loading, {}).seconds if {"models", "training"} & set(given.parts) else 0

    def measure(part: str, install: Install) -> Figures:
        if part == "routes":
            found = json.loads(install.script("everything_routes.py", given.only))
            return {name: each | {"need": REQUEST_SECONDS} for name, each in found.items()}
        return commands(install, part, given.only, bare + torch * (part != "commands"))

    with ThreadPoolExecutor(2) as pool:
        for stage in (["routes"], LINES):  # an install that is open cannot be copied
            parts = [part for part in stage if part in given.parts]
            running = {part: [pool.submit(measure, part, each) for each in installs.values()] for part in parts}
            for part, sizes in running.items():
                show(f"{part.title()}, ms", *(each.result() for each in sizes))


if __name__ == "__main__":
    main()
