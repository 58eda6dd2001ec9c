import errno
import io
import socket
import sqlite3
from contextlib import closing, contextmanager
from datetime import timedelta

import pytest
from django.core.cache import cache, caches
from django.core.management import call_command
from django.db import DatabaseError, connection, transaction
from django.db.migrations.loader import MigrationLoader
from django.test import Client
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from labeling import people
from labeling.models import Ranking
from rankloop import migrating, sql, uploads
from rankloop.accounts.models import Role
from rankloop.errors import Refused
from rankloop.jobs import services
from rankloop.jobs.models import Job, State, Worker
from rankloop.operations import outages, shared_key
from rankloop.redaction import redact
from tests.cast import load, tasks

PAGE = {"Accept": "text/html"}


@pytest.fixture
def boss(cast):
    people.add_user(cast.boss.name, Role.ADMIN, None)
    return cast.boss


@contextmanager
def database_away():
    """SQLite is held by another writer; PostgreSQL drops this connection, as it does when it restarts."""
    if connection.vendor == "sqlite":
        sql.execute("PRAGMA busy_timeout = 0")
        with closing(sqlite3.connect(connection.settings_dict["NAME"])) as other:
            other.execute("BEGIN IMMEDIATE")
            yield
    else:
        with closing(connection.copy()) as other, other.cursor() as cursor:
            cursor.execute("SELECT pg_terminate_backend(%s, 5000)", sql.execute("SELECT pg_backend_pid()")[0])
        yield
    connection.close()


def scraped(token):
    text = Client().get("/metrics", headers={"Authorization": f"Bearer {token}", "Host": "web:8000"}).text
    samples = (each for family in text_string_to_metric_families(text) for each in family.samples)
    return {(each.name, *each.labels.values()): each.value for each in samples}


def test_an_outage_asks_to_retry_and_the_retry_is_stored_once(transactional_db, cast, project):
    load(project, tasks(1, 2))
    task = cast.one.next()
    with database_away():
        page = cast.one.browser.post("/projects/alpha/ask/", {"prompt": "Why?"}, headers=PAGE)
        answers = [cast.one.submit(task), cast.one.script("next", next={"kind": "rank"})]
    assert {(each.status_code, each["Retry-After"]) for each in (page, *answers)} == {(503, "5")}
    assert f"<p>{outages.AWAY}</p>" in page.text
    assert [each.json() for each in answers] == [{"detail": outages.AWAY}] * 2
    assert (cast.one.submit(task).status_code, Ranking.objects.count()) == (201, 1)


def test_a_full_disk_asks_to_retry(transactional_db, cast, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(uploads, "stage", full)
    answers = [cast.admin.post("import/", file=io.BytesIO(b"a"))]
    if connection.vendor == "sqlite":
        sql.execute("VACUUM")
        sql.execute("PRAGMA max_page_count = 1")  # which means no more than it has
        answers.append(cast.admin.api("post", "guidelines/", {"text": "Be fair. " * 2000}))
        connection.close()
    assert {(each.status_code, each.json()["detail"]) for each in answers} == {(503, outages.FULL)}


def test_a_query_that_can_never_work_is_a_fault_and_no_outage(cast, monkeypatch):
    with pytest.raises(DatabaseError) as caught, transaction.atomic():
        sql.execute("SELECT * FROM absent")
    assert outages.reason(caught.value) is None
    monkeypatch.setattr(uploads, "stage", None)
    cast.admin.browser.raise_request_exception = False
    answer = cast.admin.post("import/", file=io.BytesIO(b"a"))
    assert (answer.status_code, "fault in Rankloop" in answer.json()["detail"]) == (500, True)


def test_only_readiness_needs_the_database(transactional_db, client, settings, monkeypatch):
    settings.METRICS_TOKEN = "a long random token of some kind"
    assert client.get("/readyz", headers={"Host": "10.0.0.7"}).json() == {"status": "ok"}
    connection.close()
    monkeypatch.setitem(connection.settings_dict, "NAME", "/absent/database")
    assert client.get("/healthz").json() == {"status": "ok"}
    ready = client.get("/readyz")
    assert (ready.status_code, ready.json()) == (503, {"status": "unavailable"})
    assert scraped(settings.METRICS_TOKEN)["rankloop_database_up",] == 0
    assert client.get("/metrics", headers={"Authorization": "Bearer x"}).status_code == 503
    monkeypatch.undo()


def test_a_server_is_not_ready_once_one_with_another_key_has_started(db, client, settings, caplog):
    shared_key.claim()
    first, settings.SECRET_KEY = settings.SECRET_KEY, "another"
    shared_key.claim()
    assert "another secret key" in caplog.text
    assert client.get("/readyz").status_code == 200
    settings.SECRET_KEY = first
    assert client.get("/readyz").status_code == 503
    with pytest.raises(SystemExit, match="Not in order: key"):
        call_command("doctor", "--only", "key")
    cache.clear()


def test_metrics_are_for_site_admins_and_tell_of_requests_jobs_and_rankings(cast, boss, project, client):
    caches["throttle"].clear()
    refused = [client.get("/metrics", headers={"Authorization": f"Bearer {x}"}) for x in ("", "x", cast.admin.token)]
    assert [each.status_code for each in (*refused, boss.browser.get("/metrics"))] == [401, 401, 403, 401]
    load(project, tasks(3, 2, rankings=[[1, 2]]))
    long_ago = timezone.now() - timedelta(hours=1)
    first = services.enqueue("snapshot", "First", "alpha", {})
    services.enqueue("train", "Second", "alpha", {}, after=[first])
    Job.objects.update(created_at=long_ago)
    Worker.objects.create(host="a", pid=1, queues=["train"])
    Worker.objects.create(host="b", pid=1, queues=["train", "default"], seen_at=long_ago)
    route = ("GET", "/join/<slug:secret>/")
    before = scraped(boss.token)
    client.get("/join/abc/")
    now = scraped(boss.token)
    for key in (("rankloop_requests_total", *route, "410"), ("rankloop_request_seconds_count", *route)):
        assert now[key] - before.get(key, 0) == 1
    assert (now["rankloop_rankings",], now["rankloop_jobs", "train", "queued"]) == (3, 1)
    assert (now["rankloop_workers", "train"], now["rankloop_workers", "default"]) == (1, 0)
    assert now["rankloop_oldest_ready_job_seconds", "train"] == 0
    assert now["rankloop_oldest_ready_job_seconds", "default"] >= 3600
    Job.objects.filter(pk=first.pk).update(state=State.SUCCEEDED, finished_at=timezone.now() - timedelta(minutes=1))
    assert 60 <= scraped(boss.token)["rankloop_oldest_ready_job_seconds", "train"] < 3600


def test_a_queue_with_jobs_and_no_worker_is_named_by_the_page_the_api_and_the_doctor(cast, boss):
    services.enqueue("train", "Waiting", "alpha", {})
    running = services.enqueue("snapshot", "Busy", "alpha", {})
    Job.objects.filter(pk=running.pk).update(state=State.RUNNING, slot="a@-default-0")
    Worker.objects.create(host="a", pid=1, queues=["default"])
    assert (cast.admin.browser.get("/workers/").status_code, cast.admin.api("get", "/workers/").status_code) == (
        403,
    ) * 2
    assert "<strong>train</strong> queue has 1 job and no live worker" in boss.browser.get("/workers/").text
    found = boss.api("get", "/workers/").json()
    assert [queue["name"] for queue in found["queues"] if queue["problem"]] == ["train"]
    assert (found["workers"][0]["alive"], found["running"][0]["host"]) == (True, "a")
    with pytest.raises(SystemExit, match="Not in order: workers, worker"):
        call_command("doctor", "--only", "workers", "--only", "worker")
    Worker.objects.create(host=socket.gethostname(), pid=1, queues=["train"])
    call_command("doctor", "--only", "workers", "--only", "worker")
    assert "no live worker" not in boss.browser.get("/workers/").text


@pytest.mark.once
def test_the_migrations_known_by_their_files_are_those_that_django_loads():
    assert migrating.known() == MigrationLoader(None).graph.nodes.keys()


def test_a_database_that_a_newer_version_has_migrated_is_refused(db):
    sql.execute("INSERT INTO django_migrations (app, name, applied) VALUES ('jobs', '9999_next', '2030-01-01')")
    with pytest.raises(SystemExit, match=r"newer version .*jobs\.9999_next"):
        call_command("job", "list")
    with pytest.raises(Refused, match="newer version"):
        call_command("migrate")


def test_hosts_that_start_at_once_on_a_new_database_take_turns_to_migrate(install, tmp_path):
    """On SQLite they are one host."""
    started = []
    for name in "ab":
        install.env["RANKLOOP_HOME"] = str(tmp_path / (name if install.env["DATABASE_URL"] else "a"))
        started.append(install.start("job", "list"))
    assert [(each.wait(), each.output()) for each in started] == [(0, "There are no jobs.\n")] * 2


@pytest.mark.once
def test_secrets_are_redacted_by_their_shape():
    assert (
        redact("at postgres://me:p%40ss@word@db/x and redis://:pw@host:1/0")
        == "at postgres://***@db/x and redis://***@host:1/0"
    )
    assert redact(f"/join/{'a1' * 32}/ at http://host:80/a@b") == "/join/***/ at http://host:80/a@b"
