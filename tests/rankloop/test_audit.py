"""The log goes by what is committed, so these tests have real transactions."""

import json
import re
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command, get_commands
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.urls import get_resolver

from labeling import people
from rankloop.accounts import services
from rankloop.accounts.models import Role
from rankloop.audit import actions
from rankloop.audit.models import Event
from rankloop.catalog import services as catalog
from rankloop.jobs.models import Job
from tests import tiny
from tests.cast import load, tasks

pytestmark = pytest.mark.django_db(transaction=True)


def logged(*fields):
    return list(Event.objects.order_by("id").values_list(*fields))


def test_changes_launches_and_exports_are_recorded_alike_from_page_and_api(cast, project):
    load(project, tasks(2, 2, rankings=[[1, 2]]))
    one, two = (person.user.memberships.get().pk for person in (cast.one, cast.two))
    cast.admin.api("patch", "", {"k": 5, "test_share": 10, "qualify": False})
    cast.admin.post(f"people/{one}/", role=2)
    cast.admin.api("delete", f"members/{two}/")
    cast.admin.post("snapshots/", name="first")
    job = Job.objects.get().pk
    cast.admin.api("post", f"jobs/{job}/cancel/")
    cast.researcher.get("export/", format="pairs").getvalue()
    cast.admin.api("get", "export/", {"names": "true"}).getvalue()
    assert logged("user", "via", "action", "target", "details") == [
        ("admin", "api", "changed the settings", "", {"k": "5", "qualify": "False"}),
        ("admin", "page", "changed a member's role", "member one", {"role": "researcher"}),
        ("admin", "api", "removed a member", "member two", {}),
        ("admin", "page", "took a snapshot", "snapshot first", {"name": "first"}),
        ("admin", "api", "cancelled a job", f"job {job}", {}),
        ("researcher", "page", "exported data", "", {"format": "pairs"}),
        ("admin", "api", "exported data", "", {"names": "true"}),
    ]
    assert set(logged("project", "address")) == {("alpha", "127.0.0.1")}


def test_labels_reading_and_what_is_refused_leave_no_event(cast, project):
    load(project, tasks(2, 2))
    cast.one.rank()
    with CaptureQueriesContext(connection) as queries:
        task = cast.one.script("next", next={"kind": "rank"}).json()["task"]
        assert cast.one.script(f"{task['assignment']}/draft", draft={}).json() == {"held": True}
    assert "audit" not in str(queries.captured_queries)
    assert cast.one.api("post", "prompts/", {"prompt": "Mine"}).status_code == 201
    assert cast.researcher.api("patch", "", {"k": 5}).status_code == 403
    assert cast.admin.api("patch", "", {"k": 50}).status_code == 400
    assert "Only another admin" in cast.admin.post(f"people/{cast.admin.user.memberships.get().pk}/", remove="").text
    assert cast.admin.browser.post("/oidc/disconnect/").url == "/account/"  # there was nothing to disconnect
    assert "no snapshot" in cast.admin.get("export/", format="native", snapshot="absent").text
    cast.admin.get("quality/")
    assert not logged("action")


def test_sign_ins_and_tokens_are_recorded_without_their_secrets(cast, project, client):
    password = "a long enough phrase"
    invitation = urlsplit(cast.admin.api("post", "invitations/", {"role": "labeler"}).json()["link"]).path
    client.post(invitation, {"username": "kim", "password": password})
    token = re.search('id="secret".*value="(.*?)"', client.post("/account/", {"name": "mine"}).text)[1]
    client.post(f"/account/tokens/{services.find_user('kim').tokens.get().pk}/revoke/")
    client.post("/sign-out/")
    client.post("/sign-in/", {"login": "kim", "password": "wrong"})
    client.post("/sign-in/", {"login": "kim", "password": password})
    assert logged("user", "action", "project", "target", "details")[1:] == [
        ("kim", "signed in", "", "", {"by": "invitation"}),
        ("kim", "joined by invitation", "alpha", "member kim", {}),
        ("kim", "created a token", "", "token mine", {"name": "mine"}),
        ("kim", "revoked a token", "", "token mine", {}),
        ("kim", "signed out", "", "", {}),
        ("kim", "signed in", "", "", {"by": "password"}),
    ]
    assert not re.search(f"{password}|{token}|{invitation.split('/')[2]}", str(logged()))


def test_commands_are_recorded_and_a_launch_also_if_its_job_fails(project, tmp_path, capsys):
    call_command("project", "alpha")
    call_command("project", "alpha", "--set", "k=3")
    call_command("user", "add", "kim", "--role", "labeler", "--project", "alpha")
    with pytest.raises(SystemExit):
        call_command("import", "alpha", tiny.write_lines(tmp_path / "bad.jsonl", [{"prompt": ""}]))
    with pytest.raises(SystemExit):
        call_command("export", "absent")
    call_command("export", "alpha", "--format", "pairs")
    call_command("job", "list")
    assert logged("action", "target", "details") == [
        ("changed the settings", "", {"k": "3"}),
        ("added a user, or gave a role", "member kim", {"name": "kim", "role": "labeler"}),
        ("imported data", f"job {Job.objects.get().pk}", {}),
        ("exported data", "", {"format": "pairs"}),
    ]
    assert set(logged("project", "via")) == {("alpha", "command")}
    capsys.readouterr()
    call_command("audit", "--action", "ported", "--limit", 1, "--json")
    assert [event["action"] for event in json.loads(capsys.readouterr().out)] == ["exported data"]


@pytest.mark.once_on_postgresql
def test_a_launch_is_named_by_its_run_and_one_that_is_refused_is_no_launch(cast, project, tiny_model):
    load(project, tiny.records())
    catalog.add_folder("tiny", Path(tiny_model))
    text = SimpleUploadedFile("text.txt", b"Some text.")
    assert "not a name" in cast.admin.post("rounds/new/", model="no such", preset="quick", upload=text).text
    for path in ("forecast/", "runs/"):
        assert cast.admin.api("post", path, {"method": "sft", "name": "mine", "model": "tiny"}).status_code < 300
    assert logged("action") == [("added pretraining text",), ("launched a run",)]
    assert "run mine" in Event.objects.get(details__model="tiny").target


def test_a_route_that_has_no_name_yet_is_recorded_all_the_same(cast, monkeypatch):
    monkeypatch.delitem(actions.BY_SOURCE, "GuidelinesList")
    cast.admin.api("post", "guidelines/", {"text": "Be fair."})
    assert logged("action") == [("POST /api/v1/projects/<slug:slug>/guidelines/",)]
    assert "fair" not in str(logged())


def test_a_projects_admins_see_its_events_and_site_admins_all(cast):
    people.add_user(cast.boss.name, Role.ADMIN, None)
    Event.objects.bulk_create(Event(user="kim", action=f"<b>{i}", project="alpha") for i in range(51))
    hidden = Event.objects.create(user="lee", action="exported data", project="beta")
    first = cast.admin.get("settings/audit/", project="beta")
    assert (len(first.context["page"]["rows"]), "<b>" in first.text, "lee" in first.text) == (50, False, False)
    assert "&lt;b&gt;0" in cast.admin.get("settings/audit/", before=first.context["page"]["before"]).text
    assert len(cast.admin.api("get", "audit/", {"project": "beta"}).json()["results"]) == 51
    refused = [cast.researcher.get("settings/audit/"), cast.researcher.api("get", "audit/")]
    refused += [cast.admin.browser.get("/audit/"), cast.admin.api("get", "/audit/"), Client().get("/api/v1/audit/")]
    assert [each.status_code for each in refused] == [403, 403, 403, 403, 401]
    assert "lee" in cast.boss.browser.get("/audit/").text
    assert [event["id"] for event in cast.boss.api("get", "/audit/", {"user": "Lee"}).json()["results"]] == [hidden.pk]
    for change in (hidden.save, hidden.delete):
        with pytest.raises(TypeError, match="only added to"):
            change()


@pytest.mark.once
def test_every_name_is_for_a_route_that_exists():
    def sources(patterns):
        for each in patterns:
            if hasattr(each, "url_patterns"):
                yield from sources(each.url_patterns)
            else:
                yield each.name or getattr(each.callback, "cls", each.callback).__name__

    named = [each.split() for each in {*actions.BY_SOURCE, *actions.UNRECORDED} - actions.COPYING]
    assert {words[0] for words in named} - set(sources(get_resolver().url_patterns)) == {"rankloop"}
    assert {words[1] for words in named if words[0] == "rankloop"} <= get_commands().keys()
