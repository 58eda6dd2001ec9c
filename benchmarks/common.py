"""What the benchmarks of the web side share: data, a plain HTTP client, and a Rankloop install to measure."""

import http.client
import json
import os
import random
import re
import socket
import statistics
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

K = 4
# Or each start would compile a checkout's files anew, which pip has done for Django and for the peers.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def tasks(text: Path, count: int, characters: int = 600) -> Iterator[dict[str, Any]]:
    """Native rows cut from the responses in a Dolly file, so that they have real words, lists and line breaks."""
    corpus = "\n\n".join(json.loads(line)["response"] for line in text.open())
    chance = random.Random(0)

    def piece(size: int) -> str:
        start = chance.randrange(len(corpus) - size)
        return corpus[start : start + size]

    for i in range(count):
        responses = [piece(characters) for _ in range(K)]
        yield {"prompt": f"{i}. {piece(120)}", "user_id": f"user-{i // 50}", "responses": responses}


def labelled(row: dict[str, Any]) -> dict[str, Any]:
    return row | {"rankings": [{"labeler": "script", "ranks": random.Random(row["prompt"]).sample(range(1, K + 1), K)}]}


def write_lines(path: Path, rows: Any) -> Path:
    with path.open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    return path


class Client:
    """A new connection for each request: keep-alive costs Label Studio's server 50 ms."""

    def __init__(self, port: int, **headers: str) -> None:
        self.port, self.headers, self.cookies = port, headers, dict[str, str]()

    def send(self, method: str, path: str, body: Any = None, kind: str = "application/json") -> bytes:
        headers = self.headers | {"Content-Type": kind}
        if self.cookies:
            headers["Cookie"] = "; ".join(f"{name}={value}" for name, value in self.cookies.items())
            headers["X-CSRFToken"] = self.cookies.get("rankloop_csrf", "")
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=600)) as connection:
            connection.request(method, path, body if isinstance(body, bytes | None) else json.dumps(body), headers)
            response = connection.getresponse()
            content = response.read()
        if response.status >= 400:
            raise RuntimeError(f"{method} {path}: {response.status} {content[:300]!r}")
        self.cookies.update(re.findall(r"(rankloop_\w+)=(\w+)", " ".join(response.headers.get_all("Set-Cookie") or [])))
        return content

    def json(self, method: str, path: str, body: Any = None) -> Any:
        return json.loads(self.send(method, path, body) or "null")

    def upload(self, path: str, file: Path) -> Any:
        mark = uuid.uuid4().hex
        head = f'--{mark}\r\nContent-Disposition: form-data; name="file"; filename="{file.name}"\r\n\r\n'
        body = head.encode() + file.read_bytes() + f"\r\n--{mark}--\r\n".encode()
        return json.loads(self.send("POST", path, body, f"multipart/form-data; boundary={mark}"))


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


@dataclass
class Measured:
    output: str
    errors: str
    seconds: float
    cpu: float
    megabytes: float  # at the peak of the largest process


def measured(command: list[Any], env: dict[str, str]) -> Measured:
    # Through GNU time: a child's own peak would include this process's memory at the fork.
    began, timed = time.perf_counter(), ["time", "-f", "%U %S %M", *map(str, command)]
    done = subprocess.run(timed, env=os.environ | env, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    user, system, kilobytes = map(float, done.stderr.split()[-3:])
    return Measured(done.stdout, done.stderr, time.perf_counter() - began, user + system, kilobytes / 1024)


def median_and_p95(times: list[float]) -> tuple[float, float]:
    """In milliseconds."""
    return statistics.median(times) * 1000, statistics.quantiles(times, n=20)[-1] * 1000


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextmanager
def serving(command: list[Any], env: dict[str, str], port: int, path: str, log: Path) -> Iterator[float]:
    """Yields the seconds until the server first answered."""
    began = time.perf_counter()
    with log.open("a") as file, subprocess.Popen(command, env=os.environ | env, stdout=file, stderr=file) as server:
        try:
            while True:
                try:
                    Client(port).send("GET", path)
                    break
                except OSError:
                    if server.poll() is not None or time.perf_counter() - began > 900:
                        raise RuntimeError(f"The server did not start:\n{log.read_text()[-2000:]}") from None
                    time.sleep(0.05)
            yield time.perf_counter() - began
        finally:
            server.terminate()


class Rankloop:
    """An install with default settings in `home`; on the database in DATABASE_URL, if that is set."""

    def __init__(self, home: Path) -> None:
        self.home, self.port = home, free_port()
        self.env = {"RANKLOOP_HOME": str(home)}
        self.command = [sys.executable, "-m", "rankloop"]

    def run(self, *arguments: Any) -> tuple[Any, float, float]:
        """A command's result, seconds and peak megabytes."""
        done = measured([*self.command, *arguments, "--json"], self.env)
        return json.loads(done.output), done.seconds, done.megabytes

    def serve(self) -> Any:
        command = [*self.command, "serve", "--port", str(self.port)]
        return serving(command, self.env, self.port, "/sign-in/", self.home.with_suffix(".log"))

    def api(self, name: str, role: str = "labeler") -> Client:
        self.run("user", "add", name, "--role", role)
        return Client(self.port, Authorization=f"Token {self.run('user', 'token', name)[0]['token']}")

    def browser(self, name: str, role: str = "labeler") -> Client:
        link = "/sign-in/" + self.run("user", "add", name, "--role", role)[0]["link"].partition("/sign-in/")[2]
        client = Client(self.port)
        client.send("GET", link)
        client.send("POST", link)
        return client


def _ranks(task: dict[str, Any]) -> dict[str, Any]:
    return {"ranks": {candidate["id"]: rank for rank, candidate in enumerate(task["candidates"], 1)}}


def api_cycle(client: Client, project: str) -> Callable[[], None]:
    def cycle() -> None:
        task = client.json("POST", f"/api/v1/projects/{project}/next/")
        client.json("POST", f"/api/v1/assignments/{task['assignment']}/ranking/", _ranks(task))

    return cycle


def page_cycle(client: Client, project: str) -> Callable[[], None]:
    """As static/js/work.js does it: the submit of one task asks for the one after the next, rendered."""
    work = f"/projects/{project}/work"
    held = [client.json("POST", f"{work}/next/", {"next": {"kind": "rank"}})["task"]]
    held.append(
        client.json("POST", f"{work}/next/", {"next": {"kind": "rank", "behind": held[0]["assignment"]}})["task"]
    )

    def cycle() -> None:
        task = held.pop(0)
        body = _ranks(task) | {"seconds": 0, "next": {"kind": "rank", "behind": held[0]["assignment"]}}
        held.append(client.json("POST", f"{work}/{task['assignment']}/submit/", body)["task"])

    return cycle


def interleaved(cycles: dict[str, Callable[[], object]], rounds: int, each: int) -> dict[str, list[float]]:
    """Takes turns, so that a slow minute of the machine falls on all alike. The first round is a warm-up."""
    times: dict[str, list[float]] = {name: [] for name in cycles}
    for number in range(rounds + 1):
        for name, cycle in cycles.items():
            taken = [seconds(cycle) for _ in range(each)]
            times[name] += taken if number else []
    return times
