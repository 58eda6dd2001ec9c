"""A server behind a proxy that ends TLS."""

import json
import re
import secrets
import subprocess
import sys

import pytest
import requests

from rankloop import environment
from rankloop.errors import Refused
from tests.waiting import eventually

pytestmark = pytest.mark.once
HOST = "rank.example.com"


def test_it_passes_the_deployment_checks_answers_probes_and_logs_json_without_secrets(install):
    key = secrets.token_urlsafe(50)
    install.env |= {"RANKLOOP_URL": f"https://{HOST}", "RANKLOOP_SECRET_KEY": key, "RANKLOOP_LOG_FORMAT": "json"}
    del install.env["DJANGO_ALLOW_ASYNC_UNSAFE"]
    checked = install.start("check", "--deploy", "--fail-level", "WARNING")
    link = install.json("user", "add", "me", "--role", "admin")["link"].removeprefix(f"https://{HOST}")
    assert checked.wait() == 0, checked.output()
    server = install.start("serve", "--port", 0, "--no-worker")
    token = install.json("user", "token", "me")["token"]
    eventually(lambda: "Rankloop is at" in server.output())
    address = (install.home / "address").read_text()

    def ask(path, method="GET", **headers):
        headers = {"Host": HOST} | {name.replace("_", "-"): value for name, value in headers.items()}
        return requests.request(method, address + path, headers=headers, allow_redirects=False)

    for path in ("/healthz", "/readyz"):
        assert ask(path, Host="10.0.0.7", X_Forwarded_Proto="http").json() == {"status": "ok"}
    assert ask("/sign-in/", Host="10.0.0.7").status_code == 400
    assert ask("/sign-in/", X_Forwarded_Proto="http").headers["Location"] == f"https://{HOST}/sign-in/"
    page = ask(f"{link}?code=hidden")
    assert (page.headers["Strict-Transport-Security"], "Secure" in page.headers["Set-Cookie"]) == (
        "max-age=31536000",
        True,
    )
    assert "'unsafe" not in page.headers["Content-Security-Policy"]
    assert ask(f"{link}?code=hidden", "POST").status_code == 403  # for its CSRF token, which Django logs with the path
    assert ask("/api/v1/projects/", Authorization=f"Token {token}", X_Request_ID="r-1").headers["X-Request-ID"] == "r-1"

    log = server.output()
    lines = [json.loads(line) for line in log.splitlines()]
    assert not re.search("|".join([link.split("/")[2], token, key, "hidden"]), log)
    assert any("/sign-in/***/" in line["message"] and line["request_id"] for line in lines)
    wanted = {"method": "GET", "route": "/api/v1/projects/", "status": 200, "user": 1, "request_id": "r-1"}
    assert wanted.items() < lines[-1].items()


@pytest.mark.parametrize(
    ("name", "value", "read"),
    [
        ("SECRET_KEY", "a" * 64, lambda: environment.secret_key(None, team=True)),
        ("URL", HOST, environment.public_url),
        ("LOG_FORMAT", "xml", environment.json_logs),
        ("EMAIL_URL", "consolemail://", environment.mail),
        ("EMAIL_URL", "smtp://me:pass/word@host", environment.mail),
        ("OIDC_ISSUER", "http://login.example.com", environment.oidc),
    ],
)
def test_a_setting_that_is_unsafe_or_cannot_work_is_refused(monkeypatch, name, value, read):
    monkeypatch.setenv("RANKLOOP_OIDC_CLIENT_ID", "rankloop")
    monkeypatch.setenv(f"RANKLOOP_{name}", value)
    with pytest.raises(Refused, match=f"^RANKLOOP_{name} "):
        read()


def test_a_weak_key_stops_a_command_with_one_sentence(install):
    done = install.call("serve", RANKLOOP_URL=f"https://{HOST}", RANKLOOP_SECRET_KEY="change me")
    assert (done.returncode, done.stderr.count("\n"), "is weak" in done.stderr) == (1, 1, True)


def test_libraries_send_no_telemetry_whatever_the_environment_says(install):
    script = (
        "import rankloop.settings; from huggingface_hub import constants; print(constants.HF_HUB_DISABLE_TELEMETRY)"
    )
    env = install.env | dict.fromkeys(environment.NO_TELEMETRY, "0")
    assert subprocess.check_output([sys.executable, "-c", script], env=env, text=True) == "True\n"
