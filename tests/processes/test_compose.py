"""The compose file as Compose reads it, and its commands and settings as processes. No image is built."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests import tiny
from tests.services import free_ports
from tests.waiting import eventually

pytestmark = pytest.mark.once_on_postgresql
GIVEN = {
    "POSTGRES_PASSWORD": "p@ss/word",
    "RANKLOOP_URL": "https://rankloop.example.org",
    "RANKLOOP_SECRET_KEY": os.urandom(32).hex(),
}


@pytest.fixture
def config(tmp_path):
    if not shutil.which("docker-compose"):
        pytest.skip("`docker-compose` is not on the PATH")
    shutil.copy(Path(__file__).parents[2] / "docker-compose.yml", tmp_path)

    def config(given):
        (tmp_path / ".env").write_text("".join(f"{name}={value}\n" for name, value in given.items()))
        command = ["docker-compose", "--profile", "gpu", "config", "--format", "json"]
        return subprocess.run(command, cwd=tmp_path, env={"PATH": os.environ["PATH"]}, capture_output=True, text=True)

    return config


def test_no_secret_has_a_default_and_only_the_web_port_is_published(config):
    for missing in GIVEN:
        assert missing in config({name: value for name, value in GIVEN.items() if name != missing}).stderr
    services = json.loads(config(GIVEN).stdout)["services"]
    assert {name: own["ports"][0]["host_ip"] for name, own in services.items() if "ports" in own} == {
        "web": "127.0.0.1"
    }
    assert [name for name, own in services.items() if "healthcheck" not in own] == ["migrate"]


def test_its_commands_make_a_healthy_install_that_runs_a_job(config, install):
    services, [port] = json.loads(config(GIVEN).stdout)["services"], free_ports(1)

    def here(words):
        return [word.replace("8000", str(port)).replace("0.0.0.0", "127.0.0.1") for word in words]

    def healthy(name):
        _, program, *arguments = here(services[name]["healthcheck"]["test"])
        command = install.command if program == "rankloop" else [sys.executable]
        return not subprocess.run([*command, *arguments], env=install.env, capture_output=True).returncode

    ours = ("DATABASE_URL", "REDIS_URL", "PGPASSWORD")
    install.env |= {name: value for name, value in services["web"]["environment"].items() if name not in ours}
    assert install.call(*services["migrate"]["command"]).returncode == 0
    assert (healthy("web"), healthy("worker")) == (False, False)
    for name in ("web", "worker"):
        install.start(*here(services[name]["command"]))
    eventually(lambda: healthy("web") and healthy("worker"))
    job = install.json("import", "p", tiny.write_lines(install.folder / "p.jsonl", tiny.records()), "--detach")["job"]
    eventually(lambda: install.job(job)["state"] == "succeeded")
