import json
import socket
import subprocess
import sys
from pathlib import Path
from urllib.request import Request, urlopen

import pytest

from tests import tiny
from tests.cast import tasks
from tests.conftest import ROOT
from tests.waiting import eventually


def test_import_export_and_stats(install, tmp_path):
    file = tiny.write_lines(tmp_path / "data.jsonl", [*tiny.records(4), {"prompt": "question 0"}, {}])
    looked = install.json("import", "My Project", file, "--dry-run")
    assert "no project" in install.call("stats", "my-project").stderr
    refused = install.call("import", "my-project", file, "--strict", "--json")
    assert (refused.returncode, json.loads(refused.stdout)["rejected"][0]["line"]) == (1, 6)
    for result in (looked, install.json("import", "My Project", file)):
        assert [result[name] for name in ("prompts", "rankings", "held_back")] == [5, 4, 1]
        assert [row["line"] for row in result["rejected"]] == [6]
    assert json.loads(Path(result["report"]).read_text())["line"] == 6
    assert install.json("stats", "my-project")["comparisons"] == 12
    assert "longer      " in install.call("stats", "my-project", "--quality").stdout
    assert (
        install.json("project", "my-project", "--set", "k=9", "--set", "qualify=no").items()
        >= {"k": 9, "qualify": False}.items()
    )
    assert install.call("project", "my-project", "--set", "k=10").stderr.startswith("k: Ensure")
    lines = install.call("export", "my-project", "--format", "pairs", "--split", "train").stdout
    assert install.json("export", "my-project", "--format", "pairs", "--split", "train", "-o", "out.jsonl")["rows"] == 9
    assert (tmp_path / "out.jsonl").read_text() == lines
    assert install.json("export", "my-project", "--format", "pairs")[:9] == list(map(json.loads, lines.splitlines()))


@pytest.mark.once
def test_a_failure_is_one_sentence(install, tmp_path):
    install.json("import", "p", tiny.write_lines(tmp_path / "data.jsonl", tiny.records(2)))
    train = ["train", "sft", "p", "--name", "n", "--model"]
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for arguments, message in [
            (["import", "p", "absent.jsonl"], "absent.jsonl: No such file or directory."),
            (["export", "p", "--format", "xml"], "format must be one of"),
            (["export", "p", "-o", "absent/out.jsonl"], "There is no folder absent."),
            (["user", "token", "nobody"], "There is no user"),
            ([*train, "m", "--set", "epochs"], "--set takes key=value"),
            ([*train, tmp_path], "it has no config.json"),
            (["serve", "--port", taken.getsockname()[1]], "choose another with --port"),
        ]:
            done = install.call(*arguments)
            assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1), done.stderr
            assert message in done.stderr


def test_a_script_labels_through_the_api_while_a_detached_import_finds_a_worker(install, tmp_path):
    job = install.json("import", "p", tiny.write_lines(tmp_path / "data.jsonl", tasks(200)), "--detach")["job"]
    assert install.job(job)["state"] == "queued"
    _, address = install.serve()
    install.json("user", "add", "script", "--role", "labeler", "--project", "p")
    headers = {"Authorization": f"Token {install.call('user', 'token', 'script').stdout.strip()}"}

    def post(path, data):
        request = Request(
            f"{address}/api/v1/{path}", json.dumps(data).encode(), headers | {"Content-Type": "application/json"}
        )
        with urlopen(request) as response:
            return json.loads(response.read() or "null")

    eventually(lambda: install.job(job)["state"] == "succeeded")
    while task := post("projects/p/next/", {}):
        post(f"assignments/{task['assignment']}/ranking/", {"ranks": {c["id"]: 1 for c in task["candidates"]}})
    assert install.json("stats", "p")["comparisons"] == 1200


@pytest.mark.once_on_postgresql
def test_train_and_generate_in_the_foreground(install, tiny_model, tmp_path):
    install.json("import", "p", tiny.write_lines(tmp_path / "data.jsonl", tiny.records(3)))
    done = install.call("train", "sft", "p", "--model", tiny_model, "--name", "mine", "--set", "epochs=2", "--json")
    result = json.loads(done.stdout)
    assert (result["name"], result["steps"], result["prompts_seen"]) == ("mine", 2, 6)
    assert min(result["train_seconds"], result["metrics"]["train_loss"]) > 0
    assert "no validation figures" in done.stderr
    assert install.json("model", "list")[0]["path"] == result["path"]
    generate = ["generate", "p", "--model", "mine", tiny_model, "-k", 2, "--set", "max_new_tokens=8"]
    assert [install.json(*generate)["tasks"] for _ in range(2)] == [3, 0]
    assert {response["model"] for response in install.json("export", "p")[0]["responses"][3:]} == {"mine", tiny_model}


def test_doctor_reports_each_part(install):
    assert all(part["ok"] for part in install.json("doctor").values())
    broken = install.call("doctor", REDIS_URL="unix:///absent/redis.sock")
    assert (broken.returncode, broken.stderr) == (1, "Not in order: broker.\n")


@pytest.mark.once
def test_the_web_process_never_imports_torch(install):
    script = (
        "import django, pkgutil, sys; django.setup(); from django.conf import settings;"
        "import rankloop.urls, rankloop.server, rankloop.jobs.worker, rankloop.text.markdown, labeling.quality;"
        "[pkgutil.resolve_name(name) for name, _ in settings.JOB_KINDS.values()];"
        "print(sys.modules.keys() & {'torch', 'transformers'})"
    )
    env = install.env | {"DJANGO_SETTINGS_MODULE": "rankloop.settings"}
    assert subprocess.check_output([sys.executable, "-c", script], env=env, text=True) == "set()\n"


@pytest.mark.once
def test_the_migrations_match_the_models(install):
    assert install.call("makemigrations", "--check", "--dry-run").returncode == 0


def test_snapshots_folders_and_erasure(install, tmp_path):
    (tmp_path / "prompts.txt").write_text("One\nTwo\n")
    install.json("import", "p", tiny.write_lines(tmp_path / "data.jsonl", tiny.records(4)))
    assert install.json("snapshot", "create", "p", "first")["card"]["splits"]["train"]["rankings"] == 3
    install.json("import", "p", "prompts.txt")
    assert install.json("erase", "p", "user-0")["snapshots"] == ["first"]
    install.json("snapshot", "create", "p")
    assert install.call("snapshot", "diff", "p", "first", "v2").stdout.splitlines()[0].split() == [
        "prompts",
        "+2",
        "-1",
    ]
    assert install.json("export", "p", "--format", "trl", "--snapshot", "first", "-o", "set/")["rows"] == 12
    assert sorted(path.name for path in (tmp_path / "set").iterdir()) == [
        "README.md",
        "train.parquet",
        "validation.parquet",
    ]
    assert "is not empty" in install.call("export", "p", "-o", "set").stderr
    install.json("export", "p", "--format", "pairs", "-o", "pairs.xlsx")
    assert install.json("import", "q", "pairs.xlsx")["rankings"] == 3


@pytest.mark.once
def test_the_docs_take_a_researcher_from_a_token_to_a_frame(install, tmp_path):
    install.json("import", "demo", tiny.write_lines(tmp_path / "data.jsonl", tiny.records()))
    _, address = install.serve()
    install.json("user", "add", "reader", "--role", "researcher", "--project", "demo")
    script = (ROOT / "docs" / "api.md").read_text().split("```python")[1].split("```")[0]
    script = script.replace("http://127.0.0.1:8000", address) + "print(len(pairs))"
    env = install.env | {"RANKLOOP_TOKEN": install.json("user", "token", "reader")["token"]}
    assert subprocess.check_output([sys.executable, "-c", script], env=env, text=True).split()[-1] == "27"
