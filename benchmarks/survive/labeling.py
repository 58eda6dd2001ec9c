"""Faults while people label."""

import random
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from benchmarks.common import Client, write_lines
from benchmarks.survive.labelers import Labelers, tasks
from benchmarks.survive.setups import Setup, Team
from tests.waiting import eventually

ROUNDS = 100
SNAPSHOTS = "print(*(snapshots.take(project).job_id for _ in range({})))"


def kills(setup: Setup) -> Iterator[str]:
    setup.run("import", "p", write_lines(setup.folder / "tasks.jsonl", tasks(30_000)))
    setup.start()
    chance, victims = random.Random(0), []
    with Labelers(setup, 20, pause=0.1) as labelers:
        for _ in range(ROUNDS):
            victims.append(name := chance.choice(["web", chance.choice(setup.workers)]))
            if not setup.one("SELECT COUNT(*) FROM jobs_job WHERE state IN ('queued', 'running')"):
                setup.python(SNAPSHOTS.format(1))  # so that a worker dies at work
            time.sleep(chance.uniform(0.1, 0.6))
            setup.kill(name)
            setup.start(name)
    yield f"{ROUNDS} kills, {victims.count('web')} of the web process: {labelers.check({'none'})}"


def servers(setup: Team) -> Iterator[str]:
    def restart_redis() -> None:
        setup.kill_redis()
        time.sleep(3)
        setup.start_redis()

    faults = {
        "Redis flushed": setup.flush_redis,
        "Redis killed for 3 s": restart_redis,
        "PostgreSQL restarted": lambda: setup.postgres("restart", "--mode=fast"),
        "PostgreSQL crashed": lambda: setup.postgres("restart", "--mode=immediate"),
    }
    setup.run("import", "p", write_lines(setup.folder / "tasks.jsonl", tasks(5000)))
    setup.run("project", "p", "--set", "labelers_per_task=3")
    setup.start()
    with Labelers(setup, 20, pause=0.5) as labelers:
        for name, fault in faults.items():
            jobs = list(map(int, setup.python(SNAPSHOTS.format(12)).split()))  # more than there are slots
            eventually(lambda first=jobs[0]: setup.one(f"SELECT attempt FROM jobs_job WHERE id = {first}"))
            began, before = time.monotonic(), len(labelers.acknowledged)
            fault()
            again = sum(setup.finished(job)["attempts"] > 1 for job in jobs)
            assert len(labelers.acknowledged) > before
            yield f"{name}: 12 jobs done after {time.monotonic() - began:.0f} s, {again} of them at a second attempt"
    yield labelers.check({503})


def load(setup: Team) -> Iterator[str]:
    setup.run("project", "p", "--set", "labelers_per_task=3")
    setup.run("import", "p", write_lines(setup.folder / "tasks.jsonl", tasks(20_000)))
    setup.run("import", "other", write_lines(setup.folder / "other.jsonl", tasks(20_000, labelled=True)))
    setup.run("user", "add", "researcher", "--role", "researcher")
    client = Client(setup.port, Authorization=f"Token {setup.run('user', 'token', 'researcher')['token']}")
    setup.start()
    more = write_lines(setup.folder / "more.jsonl", tasks(10_000, "More"))
    busy, done = threading.Event(), {"imports": 0, "exports": 0}

    def keep_importing() -> None:
        while busy.is_set():
            with (file := setup.folder / "next.jsonl").open("w") as own:  # not here, where it would slow the clients
                subprocess.run(["sed", f"s/More/More{done['imports']}/g", more], stdout=own, check=True)
            setup.finished(setup.run("import", "p", file, "--detach")["job"])
            done["imports"] += 1

    def keep_exporting() -> None:
        while busy.is_set():
            client.send("GET", "/api/v1/projects/other/export/?format=pairs")
            done["exports"] += 1

    def measure(pause: float, seconds: float) -> tuple[str, bool]:
        labelers.pause = pause
        time.sleep(7.5)  # until each has taken up the new pace
        first = len(labelers.seconds)
        time.sleep(seconds)
        times, offered = labelers.seconds[first:], len(labelers.threads) / pause
        p95, rate = statistics.quantiles(times, n=20)[-1], len(times) / seconds
        figures = f"{rate:.0f} done; median {statistics.median(times) * 1000:.0f} ms, p95 {p95 * 1000:.0f} ms"
        return f"{offered:.0f} tasks a second offered, {figures}", rate > 0.9 * offered and p95 < 1

    def rising(title: str, pauses: list[float]) -> Iterator[str]:
        for pause in pauses:
            line, kept_up = measure(pause, 45 if pause == 5 and busy.is_set() else 12)
            yield f"{title}: {line}" + " (saturated)" * (not kept_up)
            if not kept_up:
                return

    with Labelers(setup, 200, pause=5) as labelers, ThreadPoolExecutor() as pool:
        busy.set()
        beside = [pool.submit(keep_importing), pool.submit(keep_exporting)]
        try:
            yield from rising("With an import and an export", [5, 10 / 3, 2.5, 2, 4 / 3])
        finally:
            busy.clear()
        for each in beside:
            each.result()
        yield "Meanwhile: {imports} imports of 10,000 prompts, {exports} exports of 300,000 pairs".format(**done)
        yield from rising("Alone", [5, 10 / 3, 2.5, 2, 4 / 3, 1])
    yield labelers.check(set()) + "; no error, no task over-assigned"
