"""The two set-ups, each with its own servers on free ports of 127.0.0.1."""

import json
import os
import secrets
import shutil
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, Self

import psutil
import psycopg2
import redis

from benchmarks.common import Client
from tests.services import free_ports, seaweedfs
from tests.waiting import eventually

SHELL = "from labeling import projects, snapshots; project = projects.find('p')\n"


class Setup:
    commands: dict[str, list[str]]  # by the name of the process
    workers: list[str]

    def __init__(self, folder: Path) -> None:
        self.folder, self.stack, [self.port] = folder, ExitStack(), free_ports(1)
        self.running: dict[str, subprocess.Popen[bytes]] = {}
        self.env = dict.fromkeys(("DATABASE_URL", "REDIS_URL", "RANKLOOP_URL", "RANKLOOP_STORAGE_URL"), "")
        self.env |= {"RANKLOOP_SECRET_KEY": secrets.token_hex(32), "RANKLOOP_PRIVATE_WEBHOOKS": "true"}
        self.env |= {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1", "RANKLOOP_ADDRESS": "127.0.0.1"}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for name in list(self.running):
            for child in self.kill(name):
                with suppress(psutil.NoSuchProcess):
                    child.kill()
        self.stack.close()

    def home(self, name: str) -> Path:
        raise NotImplementedError

    def connect(self) -> Any:
        raise NotImplementedError

    def sql(self, query: str) -> list[tuple[Any, ...]]:
        with closing(self.connect()) as connection:
            (cursor := connection.cursor()).execute(query)
            return cursor.fetchall()

    def one(self, query: str) -> Any:
        return next(iter(self.sql(query)), [None])[0]

    def popen(self, name: str, *arguments: Any, **more: Any) -> "subprocess.Popen[bytes]":
        env = os.environ | self.env | {"RANKLOOP_HOME": str(self.home(name))}
        return subprocess.Popen([sys.executable, "-m", "rankloop", *map(str, arguments)], env=env, **more)

    def begin(self, *arguments: Any) -> "subprocess.Popen[bytes]":
        return self.popen("operator", *arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE)

    def run(self, *arguments: Any) -> Any:
        output, errors = (process := self.begin(*arguments, "--json")).communicate()
        assert not process.returncode, errors.decode()
        return json.loads(output)

    def python(self, code: str) -> str:
        output, errors = (process := self.begin("shell", "--no-imports", "-c", SHELL + code)).communicate()
        assert not process.returncode, errors.decode()
        return output.decode()

    def start(self, *names: str) -> None:
        for name in names or self.commands:
            with (self.folder / f"{name}.log").open("a") as log:
                self.running[name] = self.popen(name, *self.commands[name], stdout=log, stderr=log)
        eventually(self._answers)
        for name in set(names or self.commands) & set(self.workers):
            pid = self.running[name].pid
            eventually(lambda pid=pid: self.one(f"SELECT 1 FROM jobs_worker WHERE pid = {pid}"))

    def _answers(self) -> bool:
        with suppress(OSError, RuntimeError):
            return bool(Client(self.port).send("GET", "/readyz"))
        return False

    def kill(self, name: str) -> list[psutil.Process]:
        """kill -9. Returns the processes that it had started."""
        children = psutil.Process((process := self.running.pop(name)).pid).children(recursive=True)
        process.kill()
        process.wait()
        return children

    def holder(self, job: int) -> str:
        slot = self.one(f"SELECT slot FROM jobs_job WHERE id = {job}")
        return next(name for name in self.workers if (self.home(name) / "id").read_text() in slot)

    def finished(self, job: int, seconds: float = 300) -> dict[str, Any]:
        eventually(lambda: self.one(f"SELECT finished_at FROM jobs_job WHERE id = {job}"), seconds)
        [row] = self.sql(f"SELECT state, error, attempt, crashes, CAST(result AS TEXT) FROM jobs_job WHERE id = {job}")
        assert row[0] == "succeeded", row
        return {"attempts": row[2], "crashes": row[3], "result": json.loads(row[4] or "null")}

    def logs(self) -> str:
        return "".join(f"\n{path.name}:\n{path.read_text()[-1500:]}" for path in self.folder.glob("*.log"))


class Laptop(Setup):
    """SQLite, and one process for the pages and the jobs."""

    def __enter__(self) -> Self:
        self.commands, self.workers = {"web": ["serve", "--port", str(self.port)]}, ["web"]
        return self

    def home(self, name: str) -> Path:
        return self.folder / "home"

    def connect(self) -> Any:
        return sqlite3.connect(self.home("") / "rankloop.sqlite3", timeout=30)


class Team(Setup):
    """PostgreSQL, Redis and SeaweedFS; the web server, two workers and the operator each have their own home."""

    def __enter__(self) -> Self:
        self.workers = ["first", "second"]
        self.commands = {"web": ["serve", "--no-worker", "--port", str(self.port)]}
        self.commands |= {name: ["worker"] for name in self.workers}
        self.postgres_port, self.redis_port = free_ports(2)
        self.env["DATABASE_URL"] = f"postgres://rankloop@127.0.0.1:{self.postgres_port}/postgres"
        self.env["REDIS_URL"] = f"redis://127.0.0.1:{self.redis_port}/0"
        for name in ("postgres", "bucket"):
            (self.folder / name).mkdir()
        self.env |= self.stack.enter_context(seaweedfs(self.folder / "bucket"))
        self.env["RANKLOOP_STORAGE_URL"] = "s3://rankloop/survive"
        if not os.geteuid():  # PostgreSQL refuses to run as root
            self.folder.chmod(0o711)
            shutil.chown(self.folder / "postgres", "nobody")
        self.postgres("initdb", "--options=--auth=trust --username=rankloop --encoding=UTF8")
        self.postgres("start", f"--options=-p {self.postgres_port} -h 127.0.0.1 -k ''")
        self.stack.callback(self.postgres, "stop", "--mode=immediate")
        self.start_redis()
        self.stack.callback(self.kill_redis)
        return self

    def postgres(self, *arguments: str) -> None:
        program = shutil.which("pg_ctl") or max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
        own = {"cwd": (folder := self.folder / "postgres"), "user": None if os.geteuid() else "nobody"}
        subprocess.run([program, *arguments, "--silent", f"--pgdata={folder}/data", "--log=log"], check=True, **own)

    def start_redis(self) -> None:
        command = ["redis-server", "--port", str(self.redis_port), "--bind", "127.0.0.1", "--save", ""]
        self.redis_server = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL)

    def kill_redis(self) -> None:
        self.redis_server.kill()
        self.redis_server.wait()

    def flush_redis(self) -> None:
        redis.Redis(port=self.redis_port).flushall()

    def home(self, name: str) -> Path:
        return self.folder / name

    def connect(self) -> Any:
        return psycopg2.connect(self.env["DATABASE_URL"])
