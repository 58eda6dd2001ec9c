"""Faults in the midst of each kind of job."""

import hashlib
import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from benchmarks.common import write_lines
from benchmarks.survive.labelers import tasks
from benchmarks.survive.setups import SHELL, Setup, Team
from rankloop.settings import JOB_KINDS, JOB_STALE_SECONDS
from tests import tiny
from tests.servers import local_server
from tests.waiting import eventually

PROMPTS = 20_000
TRAIN = ["train", "sft", "small", "--model", "tiny", "--set=max_steps=300", "--set=epochs=300"]
TRAIN += ["--set=validations=0", "--set=checkpoint_seconds=0.5", "--name"]
GENERATE = ["generate", "small", "--model", "tiny", "--set=max_new_tokens=32", "--set=limit=300"]
GENERATED = "labeling_task WHERE recipe <> ''"


def prepare(setup: Setup) -> None:
    setup.run("model", "add", "tiny", tiny.model(setup.folder / "tiny"))
    open_tasks = (
        {"prompt": f"Open {i}", "responses": ["aaa", "zz"], "split": "test" if i < 8 else "train"} for i in range(300)
    )
    setup.run("import", "small", write_lines(setup.folder / "small.jsonl", [*tiny.records(), *open_tasks]))


def weights(setup: Setup, name: str) -> str:
    code = "from rankloop import storage; from rankloop.catalog.services import resolve\n"
    code += f"print(storage.local(resolve({name!r}, None).location))"
    return hashlib.sha256(Path(setup.python(code).strip(), "model.safetensors").read_bytes()).hexdigest()


def in_the_midst(setup: Setup, kind: str, command: list[Any], midst: str) -> int:
    """Start a job, and return its id once its row meets the condition."""
    last = setup.one("SELECT MAX(id) FROM jobs_job")
    with setup.begin(*command) as starter:
        query = f"SELECT id FROM jobs_job WHERE id > {last} AND kind = '{kind}' AND state = 'running' AND {midst}"
        job = eventually(lambda: setup.one(f"{query} AND leader_id IS NULL"), 120, lambda _: time.sleep(0.005))
        starter.kill()
    return job


def shell(code: str) -> list[str]:
    return ["shell", "--no-imports", "-c", SHELL + code]


def killed(setup: Setup) -> Iterator[str]:
    prepare(setup)
    setup.run("model", "add", "encoder", tiny.sentence_encoder(setup.folder / "encoder"))
    setup.run("train", "rm", "small", "--model", "tiny", "--name", "reward")
    setup.run(*TRAIN, "undisturbed")
    rows = [row | {"user_id": "leaver"} if i % 10 == 0 else row for i, row in enumerate(tasks(PROMPTS, labelled=True))]
    prompts = write_lines(setup.folder / "prompts.jsonl", rows)
    notes = write_lines(setup.folder / "notes.jsonl", ({"_id": str(i), "text": f"Note {i} " * 9} for i in range(6000)))
    deliveries: list[str] = []
    release = threading.Event()

    def answer(request: Any, _: bytes) -> tuple[int, dict[str, str], bytes]:
        """A judge that always says A, and a webhook that hangs until it is released."""
        if "webhook-id" in request.headers:
            deliveries.append(request.headers["webhook-id"])
            release.wait()
        time.sleep(0.05)
        return 200, {}, json.dumps({"choices": [{"message": {"content": "A"}, "finish_reason": "stop"}]}).encode()

    def count(rows: str) -> int:
        return setup.one(f"SELECT COUNT(*) FROM {rows}")

    address = setup.stack.enter_context(local_server(answer))
    setup.stack.callback(release.set)
    setup.run("model", "add", "far", address, "--concurrency", 2)
    setup.start()
    of_p = "project_id = (SELECT id FROM labeling_project WHERE slug = 'p')"
    hook = f"from labeling import webhooks; webhooks._queue(webhooks.add(project, {address!r}), 'job.finished', {{}})"
    loaded = "message <> 'Starting'"
    # The command, when to kill, the rows that must not be there just after, and what must hold in the end.
    cases: dict[str, tuple[list[Any], str, str, Callable[[Any], bool]]] = {
        "import": (
            ["import", "p", prompts, "--detach"],
            "done > 0",
            f"labeling_prompt p WHERE {of_p} AND NOT EXISTS (SELECT 1 FROM labeling_task WHERE prompt_id = p.id)",
            lambda _: count(f"labeling_prompt WHERE {of_p}") == count(f"labeling_ranking WHERE {of_p}") == PROMPTS,
        ),
        "snapshot": (
            shell("snapshots.take(project)"),
            "done > 0",
            f"labeling_snapshot WHERE {of_p} AND sha256 <> ''",
            lambda result: result["sha256"] == setup.run("snapshot", "create", "p")["sha256"],
        ),
        "figures": (
            shell("from labeling import figures; figures.get(project, 'quality')"),
            "TRUE",
            "labeling_figures WHERE computed_at IS NOT NULL",
            lambda _: count("labeling_figures WHERE computed_at IS NOT NULL") == 1,
        ),
        "erase": (
            shell("from labeling import erasure; erasure.start(project, 'leaver')"),
            "done > 0",
            f"labeling_prompt p WHERE {of_p} AND NOT EXISTS (SELECT 1 FROM labeling_task WHERE prompt_id = p.id)",
            lambda result: count(f"labeling_prompt WHERE {of_p}") == 0.9 * PROMPTS and len(result["snapshots"]) == 2,
        ),
        "index": (
            ["index", "notes", notes, "--encoder", "encoder", "--detach"],
            "message = 'Embedding passages' AND done > 0",
            "retrieval_version",
            lambda result: (result["version"], result["passages"]) == (1, 6000),
        ),
        "generate": (
            [*GENERATE, "--detach"],
            "done > 0",
            f"labeling_candidate WHERE model = 'tiny' AND prompt_id NOT IN (SELECT prompt_id FROM {GENERATED})",
            lambda result: result["tasks"] == count(GENERATED) == 300,
        ),
        "judge": (
            ["assist", "judge", "small", "--model", "far", "--set=limit=100", "--detach"],
            "done > 0",
            "labeling_ranking r WHERE NOT EXISTS (SELECT 1 FROM labeling_comparison WHERE ranking_id = r.id)",
            lambda result: result["rankings"] == count("labeling_ranking WHERE status = 'judge'") == 100,
        ),
        "order": (
            ["assist", "order", "small", "--model", "reward", "--set=count=50", "--detach"],
            loaded,
            "labeling_task WHERE priority IS NOT NULL",
            lambda _: count("labeling_task WHERE priority IS NOT NULL") == 50,
        ),
        "audit": (
            ["assist", "audit", "p", "--model", "reward", "--set=limit=150", "--detach"],
            loaded,
            "labeling_ranking WHERE contradiction IS NOT NULL",
            lambda result: result["checked"] == 150,
        ),
        "evaluate": (
            ["eval", "models", "small", "--model", "tiny", "undisturbed", "--set=max_new_tokens=8", "--detach"],
            "result IS NOT NULL",
            "",
            lambda result: [each["model"] for each in result["models"]] == ["tiny", "undisturbed"],
        ),
        "train": (
            [*TRAIN, "killed", "--detach"],
            "done > 100",
            "catalog_checkpoint WHERE name = 'killed' AND ready",
            lambda _: weights(setup, "killed") == weights(setup, "undisturbed"),
        ),
        "webhook": (shell(hook), "heartbeat_at > started_at", "", lambda _: deliveries == deliveries[:1] * 2),
    }
    assert cases.keys() == JOB_KINDS.keys(), "Every kind of job needs a case."
    for kind, (command, midst, halfway, holds) in cases.items():
        job = in_the_midst(setup, kind, command, midst)
        children, began = setup.kill(name := setup.holder(job)), time.monotonic()
        assert not halfway or not count(halfway), f"{kind}: something partial can be seen"
        if kind == "webhook":
            release.set()
        if not (stays_away := isinstance(setup, Team) and kind == "train"):
            setup.start(name)
        end = setup.finished(job)
        seconds = time.monotonic() - began
        left = [each for each in psutil.wait_procs(children, 10)[1] if each.status() != psutil.STATUS_ZOMBIE]
        assert (end["attempts"], end["crashes"], left, holds(end["result"])) == (2, 1, [], True), (kind, end, left)
        if kind == "train":
            assert setup.run("job", "log", job).count("Starting at step 0") == 1, "It started afresh."
        if stays_away:
            setup.start(name)
        yield f"{kind}: done {seconds:.0f} s after the kill, at attempt 2" + ", by the other host" * stays_away


def twice(setup: Setup) -> Iterator[str]:
    prepare(setup)
    setup.run("import", "p", write_lines(setup.folder / "prompts.jsonl", tasks(5000)))
    setup.run(*TRAIN, "undisturbed")
    setup.start()
    job = int(setup.python("print(snapshots.take(project).job_id)"))
    claims = [setup.begin("job", "wait", job) for _ in range(4)]
    if isinstance(setup, Team):
        setup.python(
            f"from rankloop.celery import run_job\nfor _ in range(50): run_job.apply_async([{job}], queue='default')"
        )
    assert ([each.wait() for each in claims], setup.finished(job)["attempts"]) == ([0] * 4, 1)
    yield f"4 commands{' and 50 messages' * isinstance(setup, Team)} for one job: one attempt"

    cases = {
        "generate": ([*GENERATE, "--set=max_new_tokens=400", "--set=limit=100"], "done > 0"),
        "train": ([*TRAIN, "frozen"], "done > 100"),
    }
    for kind, (command, midst) in cases.items():
        job = in_the_midst(setup, kind, [*command, "--detach"], midst)
        worker = psutil.Process(setup.running[setup.holder(job)].pid)
        for process in (frozen := [worker, *worker.children(recursive=True)]):
            process.suspend()
        time.sleep(JOB_STALE_SECONDS + 2)
        if isinstance(setup, Team):  # it wakes while the other host is at work
            at_work = "attempt = 2 AND message IN ('Training', 'Sampling candidates') OR finished_at IS NOT NULL"
            eventually(partial(setup.one, f"SELECT {at_work} FROM jobs_job WHERE id = {job}"))
        for process in frozen:
            process.resume()
        end = setup.finished(job)
        assert not psutil.wait_procs(frozen[1:], 60)[1]
        if kind == "generate":
            assert end["result"]["tasks"] == setup.one(f"SELECT COUNT(*) FROM {GENERATED}") == 100
        else:
            assert weights(setup, "frozen") == weights(setup, "undisturbed")
            assert setup.sql("SELECT COUNT(*) FROM training_point GROUP BY run_id") == [(300,), (300,)]
        yield f"{kind}, frozen for over {JOB_STALE_SECONDS} s and woken: one result, at attempt {end['attempts']}"


def hosts(setup: Team) -> Iterator[str]:
    """Jobs on two hosts, of which the one that joined is killed."""
    prepare(setup)
    setup.run("import", "p", write_lines(setup.folder / "p.jsonl", ({"prompt": f"Prompt {i}"} for i in range(1200))))
    setup.start()
    generate = ["generate", "p", "--model", "tiny", "--set=max_new_tokens=128", "--detach"]
    cases = {
        "generate": (generate, "(SELECT COUNT(*) FROM jobs_job WHERE leader_id > 0 AND done > 0) > 0"),
        "train": ([*TRAIN, "spread", "--set=hosts=2", "--detach"], "done > 100"),
    }
    for kind, (command, midst) in cases.items():
        job = in_the_midst(setup, kind, command, midst)
        name = setup.holder(setup.one(f"SELECT id FROM jobs_job WHERE leader_id = {job} AND state = 'running'"))
        for child in setup.kill(name):
            with suppress(psutil.NoSuchProcess):
                child.kill()
        setup.start(name)
        end = setup.finished(job)
        if kind == "generate":
            assert end["result"]["tasks"] == setup.one(f"SELECT COUNT(*) FROM {GENERATED}") == 1200
        else:
            assert setup.run("job", "log", job).count("Starting at step 0") == 1, "It started afresh."
            assert setup.sql("SELECT COUNT(*), COUNT(DISTINCT step) FROM training_point") == [(300, 300)]
        yield f"{kind}: one whole result, at attempt {end['attempts']}"
