import io
import re

import pytest
import schemathesis
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application
from django.test.client import MULTIPART_CONTENT
from hypothesis import given, settings
from schemathesis import GenerationMode, checks

from labeling import people, snapshots
from rankloop.accounts.models import Role
from rankloop.api import Throttle
from rankloop.catalog import services as catalog
from rankloop.jobs.models import Job
from tests import tiny
from tests.cast import finish, load, tasks


@pytest.mark.django_db(transaction=True)
def test_a_file_goes_in_by_upload_preview_and_import(cast):
    file = io.BytesIO("Asked;Who\nCafé?;007\n;8\n".encode("cp1252"))
    file.name = "../../prompts.csv"
    upload = cast.researcher.api("post", "uploads/", {"file": file}, content_type=MULTIPART_CONTENT).json()
    assert "name its encoding" in cast.researcher.api("post", "imports/preview/", upload).json()["detail"]
    request = upload | {"encoding": "cp1252", "mapping": {"prompt": "Asked", "user_id": "Who"}}
    preview = cast.researcher.api("post", "imports/preview/", request).json()
    assert (preview["columns"], preview["rows"][0]["record"]["user_id"]) == (["Asked", "Who"], "007")
    job = finish(Job.objects.get(pk=cast.researcher.api("post", "imports/", request).json()["id"]))
    assert b'"line":3' in cast.researcher.api("get", f"jobs/{job.pk}/rejected/").getvalue()
    assert cast.researcher.api("get", "prompts/", {"q": "CAFÉ"}).json()["results"][0]["user_id"] == "007"
    for key in (upload["upload"], "../.."):
        assert "upload is gone" in cast.researcher.api("post", "imports/", {"upload": key}).json()["detail"]


def test_cursors_walk_a_list_once_while_it_grows(cast, project):
    load(project, tasks(25, 2, rankings=[[1, 2]]))
    seen, path = [], "/projects/alpha/rankings/?limit=10&state=current"
    while path:
        page = cast.researcher.api("get", path).json()
        seen += [row["id"] for row in page["results"]]
        path = page["next"] and page["next"].partition("/api/v1")[2]
        load(project, [{"prompt": f"New {len(seen)}", "responses": ["a", "b"], "rankings": [[1, 2]]}])
    assert len(seen) == len(set(seen)) == 25
    assert cast.researcher.api("get", "rankings/", {"cursor": "cD14"}).status_code == 404  # p=x


def test_an_admin_runs_a_project_through_the_api(cast, project):
    load(project, [*tasks(2, 2), {"prompt": "question 0"}])
    admin = cast.admin.api
    assert admin("patch", "", {"k": 5, "questions": []}).json()["k"] == 5
    assert admin("post", "guidelines/", {"text": "Be fair."}).status_code == 204
    assert cast.one.api("get", "guidelines/").json()["results"][0]["version"] == 1
    assert "/join/" in admin("post", "invitations/", {"role": "labeler"}).json()["link"]
    [held] = admin("get", "prompts/", {"state": "held_back"}).json()["results"]
    assert admin("post", "prompts/release/", {"prompts": [held["id"]]}).json() == {"released": 1}

    ranked = cast.one.rank()["assignment"]
    assert cast.one.api("get", "history/").json()["results"][0]["id"] == ranked
    assert sorted(cast.one.api("get", f"/assignments/{ranked}/").json()["draft"]["ranks"].values()) == [1, 2]
    writing = cast.one.api("post", "next/?kind=write").json()["assignment"]
    assert cast.one.api("post", f"/assignments/{writing}/demonstration/", {"text": "d"}).status_code == 201
    assert cast.one.api("post", "prompts/", {"prompt": "Mine"}).json() == {"held_back": ""}

    [ranking] = admin("get", "rankings/").json()["results"]
    assert admin("post", f"rankings/{ranking['id']}/decision/", {"action": "reject"}).status_code == 200
    admin("post", f"tasks/{ranking['task']}/decision/", {"action": "gold", "ranks": [2, 1]})
    assert [task["gold"] for task in admin("get", "tasks/", {"state": "gold"}).json()["results"]] == [True]
    assert admin("get", f"prompts/{ranking['prompt']}/").json()["demonstrations"][0]["labeler"] == "one"
    assert [admin("get", "stats/").json()["data"][name] for name in ("prompts", "rankings")] == [4, 0]
    member = admin("get", "members/").json()["results"][0]
    assert admin("put", f"members/{member['id']}/", {"role": "researcher"}).json() == member | {"role": "researcher"}
    assert cast.one.api("get", "quality/").status_code == 200
    assert admin("delete", f"members/{member['id']}/").status_code == 204
    assert cast.one.api("get", "/projects/").json()["results"] == []


def test_only_a_site_admin_creates_a_project_and_tokens_are_ones_own(cast):
    assert cast.admin.api("post", "/projects/", {"name": "New"}).status_code == 403
    people.add_user("admin", Role.ADMIN, None)
    assert cast.admin.api("post", "/projects/", {"name": "New one"}).json()["slug"] == "new-one"
    made = cast.one.api("post", "/tokens/", {"name": "second"}).json()
    cast.one.token = made["token"]
    assert made["token"] not in cast.one.api("get", "/tokens/").text
    assert [
        person.api("delete", f"/tokens/{made['id']}/").status_code for person in (cast.admin, cast.one, cast.one)
    ] == [404, 204, 401]


def test_every_error_is_one_sentence_under_detail(cast, monkeypatch):
    admin = cast.admin.api
    errors = [
        admin("get", "/nothing"),
        admin("get", "prompts/9999/"),
        admin("put", "stats/"),
        admin("patch", "", {"k": "x"}),
    ]
    errors += [admin("get", "prompts/", {"state": "x"}), admin("post", "erasures/", "a=1", content_type="text/plain")]
    errors += [admin("post", "prompts/", {"prompt": "x" * 3_000_000})]
    monkeypatch.setattr(Throttle, "rate", "3/min", raising=False)
    Throttle.cache.clear()
    errors.append([admin("get", "stats/") for _ in range(4)][-1])
    assert [response.status_code for response in errors] == [404, 404, 405, 400, 400, 415, 400, 429]
    assert all(response.json().keys() == {"detail"} and response.json()["detail"].endswith(".") for response in errors)
    assert int(errors[-1]["Retry-After"]) <= 60
    assert cast.researcher.api("get", "stats/").status_code == 200


@pytest.mark.once
def test_the_schema_is_valid_and_complete(db):
    from drf_spectacular.management.commands.spectacular import Command

    call_command(Command(), "--validate", "--fail-on-warn", stdout=io.StringIO())


@pytest.mark.once_on_postgresql
@pytest.mark.django_db(transaction=True, reset_sequences=True)
def test_schemathesis_finds_no_server_error_and_no_answer_outside_the_schema(cast, project, tiny_model, tmp_path):
    """No worker runs, so the jobs that it queues do nothing."""
    load(project, [*tiny.records(), *tasks(15)])
    catalog.add_folder("tiny", tmp_path / tiny_model)
    cast.admin.rank()
    finish(snapshots.take(project).job)
    people.add_user("admin", Role.ADMIN, None)
    headers = {"Authorization": f"Token {cast.admin.token}", "Host": "localhost"}
    schema = schemathesis.openapi.from_wsgi("/api/v1/schema/", get_wsgi_application(), headers=headers)
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) > 55
    wanted = [checks.not_a_server_error, checks.response_schema_conformance]

    def fuzz(operation):
        # Real ids, so that requests get past the 404; token 1 is the one in use.
        known = {"slug": "alpha", "assignment": 1, "id": 2 if "tokens" in operation.path else 1}

        @settings(max_examples=12)
        @given(operation.as_strategy(GenerationMode.POSITIVE) | operation.as_strategy(GenerationMode.NEGATIVE))
        def send(case):
            case.path_parameters = {name: known[name] for name in re.findall(r"\{(\w+)\}", operation.path)}
            case.call_and_validate(headers=headers, checks=wanted)

        send()

    for operation in sorted(operations, key=lambda each: each.method.upper() == "DELETE"):
        fuzz(operation)
