"""A whole install, driven through its commands: a new home, and on PostgreSQL a new database."""

import json
import os
import re
import subprocess
import sys
import uuid
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import psycopg2

from tests.waiting import eventually


def _administer(statement):
    with closing(psycopg2.connect(os.environ["DATABASE_URL"])) as connection:
        connection.autocommit = True
        connection.cursor().execute(statement)


class Install:
    def __init__(self, folder, database_url):
        self.folder, self.home, self.processes = folder, folder / "home", []
        self.env = os.environ | {"RANKLOOP_HOME": str(self.home), "DATABASE_URL": database_url, "OMP_NUM_THREADS": "1"}
        self.command = [sys.executable, "-m", "rankloop"]

    def host(self, name):
        """Another host of this install: it shares the database, the broker and the bucket, and no folder."""
        (self.folder / name).mkdir()
        other = Install(self.folder / name, self.env["DATABASE_URL"] or f"sqlite:///{self.home}/rankloop.sqlite3")
        other.env = self.env | {name: other.env[name] for name in ("RANKLOOP_HOME", "DATABASE_URL")}
        other.processes = self.processes
        return other

    def call(self, *arguments, **env):
        command = [*self.command, *map(str, arguments)]
        return subprocess.run(command, env=self.env | env, cwd=self.folder, capture_output=True, text=True, timeout=240)

    def json(self, *arguments):
        done = self.call(*arguments, "--json")
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def start(self, *arguments):
        output = self.folder / f"output-{len(self.processes)}.txt"
        with output.open("w") as file:
            command = [*self.command, *map(str, arguments)]
            process = subprocess.Popen(command, env=self.env, cwd=self.folder, stdout=file, stderr=file)
        process.output = output.read_text
        self.processes.append(process)
        return process

    def serve(self):
        """With Redis, the web server and a worker apart. Returns the server's process and address."""
        if self.env["REDIS_URL"]:
            self.start("worker")
        server = self.start("serve", "--port", 0, *["--no-worker"] * bool(self.env["REDIS_URL"]))
        return server, eventually(lambda: re.search(r"http://\S+(?=/\n)", server.output()))[0]

    def job(self, pk):
        return next(job for job in self.json("job", "list") if job["id"] == pk)


@contextmanager
def new_install(folder, sqlite=False):
    folder.mkdir(exist_ok=True)
    server, name = "" if sqlite else os.environ["DATABASE_URL"], f"test_rankloop_{uuid.uuid4().hex}"
    if server:
        _administer(f"CREATE DATABASE {name}")
    install = Install(folder, server and urlsplit(server)._replace(path=f"/{name}").geturl())
    try:
        yield install
    finally:
        for process in install.processes:
            process.kill()
            process.wait()
            print(process.args[3:], process.output())
        if server:
            _administer(f"DROP DATABASE {name} WITH (FORCE)")
