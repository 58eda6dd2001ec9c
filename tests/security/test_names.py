"""What a request can name: never a place on the server, and nothing of another project."""

import io
import json
import re
import stat
import zipfile
from itertools import cycle

import pytest
from django import forms
from django.core import signing
from django.test.client import BOUNDARY, MULTIPART_CONTENT, encode_multipart
from django.urls import resolve
from rest_framework import serializers

from rankloop.catalog.models import Checkpoint
from rankloop.errors import Refused
from rankloop.jobs import services as jobs
from rankloop.ml import resident
from rankloop.ml.options import Options
from tests.cast import finish
from tests.engine.test_documents import zipped
from tests.security.rules import BY_TOKEN
from tests.security.test_fuzz import TIMES, read_documents
from tests.security.world import PRIVATE, REWARD, files, model_folder, send

pytestmark = [pytest.mark.django_db, pytest.mark.once_on_postgresql]

API, PAGE = "/api/v1/projects/{slug}/", "/projects/{slug}/"
PPO = {"name": "new", "model": "base", "reward_model": "judge", "preset": "quick"}
GAP = "<gap>"
POOL = {"pool": 9, "reward_model": "judge"}
# Requests that work. Each of their text fields and settings, also those left out here, is tried in turn.
WORKING = {
    API + "runs/": PPO | {"method": "ppo"},
    API + "forecast/": PPO | {"method": "ppo"},
    API + "rounds/": {"model": "base"},
    API + "generations/": {"models": ["base"], "settings": POOL},
    API + "studies/": {"a": "base", "b": "remote"},
    API + "evaluations/": {"models": ["base"]},
    API + "assistance/": {"kind": "judge", "model": "base"},
    API + "playground/": {"prompt": "Why?", "models": ["base"]},
    API + "imports/": {"dataset": "team/data"},
    API + "imports/preview/": {"upload": GAP},
    API + "snapshots/": {"name": "new"},
    API + "corpora/": {"name": "new"},
    API + "corpora/{corpus}/changes/": {"encoder": "base"},
    API + "corpora/{corpus}/search/": {"queries": ["a"], "reranker": "judge"},
    API + "corpora/{corpus}/ask/": {"question": "Why?", "model": "base"},
    PAGE + "runs/new/ppo/": PPO,
    PAGE + "rounds/new/": {"model": "base", "preset": "quick"},
    PAGE + "generate/": {"others": "base", "k": 2, "set-pool": 9, "set-reward_model": "judge"},
    PAGE + "studies/": {"a": "base", "b": "remote"},
    PAGE + "evaluations/": {"models": "base"},
    PAGE + "assist/judge/": {"model": "base"},
    PAGE + "assist/order/": {"model": "judge"},
    PAGE + "playground/": {"prompt": "Why?", "models": "base"},
    PAGE + "import/": {"dataset": "team/data"},
    PAGE + "snapshots/": {"name": "new"},
    PAGE + "corpora/{corpus}/": {"encoder": "base"},
}
FREE_TEXT = {"prompt", "question", "queries", "deleted", "mapping"}
NO_EFFECT = {(API + "forecast/", "name"), (API + "imports/preview/", "dataset")}


def free_settings(options=Options):
    own = {x.name for x in options.described() if x.type is str and not x.metadata["choices"]}
    return own.union(*map(free_settings, options.__subclasses__()))


def filled(body, value):
    return json.loads(json.dumps(body).replace(GAP, value))


def bodies(world, path):
    """The name of each field, and the working request with a gap in it."""
    url, body = path.format(**world.ids), filled(WORKING[path], world.ids["upload"])
    if path in BY_TOKEN:
        view = resolve(url).func.cls(request=type("Request", (), {"method": "POST"}))
        for name, field in view.get_serializer_class()().fields.items():
            if name == "settings":
                yield from ((x, body | {name: body.get(name, {}) | {x: GAP}}) for x in sorted(free_settings()))
            elif isinstance(getattr(field, "child", field), serializers.CharField) and not field.read_only:
                shapes = {serializers.ListField: [GAP], serializers.DictField: {"qa": GAP}}
                yield name, body | {name: shapes.get(type(field), GAP)}
        return
    context = send(world.who["admin"], "GET", url).context
    yield from (
        (x, body | {f"set-{x}": GAP}) for x in free_settings() if x in getattr(context.get("options"), "fields", ())
    )
    for name, field in context["form"].fields.items():
        if name == "settings":
            yield from ((x, body | {name: f"{x}={GAP}"}) for x in sorted(free_settings()))
        elif type(field) is forms.CharField:
            yield name, body | {name: GAP}


@pytest.fixture
def try_out(world, monkeypatch):
    """The response, with all that a model's process or a job would be given as `passed_on`."""
    called = []

    def call(_target, spec):
        called.append(spec)
        raise Refused("No model is run here.")

    def try_out(name, url, body):
        called.clear()
        response = send(world.who[name], "POST", url, body)
        response.passed_on = [*called, *response.queued]
        response.worked = bool(called or response.changes or ("/api/" in url and response.status_code == 200))
        return response

    monkeypatch.setattr(resident, "call", call)
    return try_out


@pytest.fixture
def decoy(tmp_path, monkeypatch):
    """A model's folder with a data file in it, in the server's working directory and in its user's home."""
    folder = model_folder(tmp_path / "models" / "decoy", **REWARD)
    (folder / "data.jsonl").write_text('{"prompt": "hidden treasure"}')
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    return folder


def test_no_field_takes_a_path(world, try_out, decoy):
    """Each field gets the absolute path and one other spelling; with FUZZ_TIMES, all."""
    places = [str(decoy), f"../{decoy.parts[-3]}/models/decoy", "~/models/decoy", f"file://{decoy}/data.jsonl"]
    places += ["./models/decoy", "models/../models/decoy", f"cite:{decoy}", f"hf:{decoy}/data.jsonl"]
    faults, tried, others = [], 0, cycle(places[1:])
    for path in WORKING:
        url, fields = path.format(**world.ids), list(bodies(world, path))
        assert try_out("admin", url, filled(WORKING[path], world.ids["upload"])).worked, path
        for name, body in fields:
            if name in FREE_TEXT or (path, name) in NO_EFFECT:
                continue
            for place in places if TIMES > 1 else (places[0], next(others)):
                response = try_out("admin", url, filled(body, place))
                faults += [(path, name, place)] * (response.worked or "treasure" in response.said)
                if "There is no setting" in response.said or "No step has" in response.said:
                    break
                tried += 1
    assert not faults, "\n".join(map(str, faults))
    assert tried > 120


def test_a_name_that_is_also_a_folder_beside_the_server_stays_a_hub_id(world, try_out, decoy):
    # Were its config read, it would be refused as a reward model.
    [job] = try_out("admin", "/api/v1/projects/alpha/generations/", {"models": ["models/decoy"]}).passed_on
    assert job["models"][0][1]["location"] == "models/decoy"
    [job] = try_out("admin", "/api/v1/projects/alpha/imports/", {"dataset": "models/decoy"}).passed_on
    job = finish(jobs.enqueue("import", "", "alpha", job))
    assert job.error.startswith("Could not get the data set")


def test_no_models_process_finds_a_folder_beside_the_server(decoy, settings):
    settings.JOB_KINDS = {"probe": ("tests.security.probe:as_job", "default")}
    resident.stop()
    for location, found in (("models/decoy", False), (str(decoy), True)):
        assert resident.call("tests.security.probe:is_folder", {"location": location}) is found
        assert finish(jobs.enqueue("probe", "", "", {"location": location})).result is found
    resident.stop()


def test_no_field_reaches_another_projects_model_corpus_snapshot_or_upload(world, try_out):
    reward = world.round.policy.reward_model
    theirs = [world.start.name, world.run.name, reward, world.corpus.name, world.snapshot.name, world.ids["upload"]]
    hidden = [each.folder for each in Checkpoint.objects.filter(scope="alpha", job__isnull=False).order_by("id")]
    hidden += [world.corpus.key.hex, world.ids["upload"]]
    ids, faults = world.ids | {"slug": "beta", "corpus": world.yaks.pk}, []
    for path in WORKING:
        for name, body in bodies(world, path):
            if name in ("corpus", "snapshot", "upload", "files"):
                values = theirs[3:]
            else:
                values = (
                    theirs[1:3]
                    if re.fullmatch(r".*model.*|[ab]|guard|others|reference|reranker|.*encoder", name)
                    else []
                )
            for value in values:
                response = try_out("outsider", path.format(**ids), filled(body, value))
                leaked = PRIVATE in response.said.replace(value, "") or any(
                    x in str(response.passed_on) for x in hidden
                )
                faults += [(path, name, value)] * (leaked or (response.worked and values == theirs[3:]))
    assert not faults, "\n".join(map(str, faults))
    assert hidden[0] in str(try_out("admin", "/api/v1/projects/alpha/generations/", {"models": theirs[1:2]}).passed_on)


def test_no_id_in_a_body_reaches_another_project(world, try_out):
    held = {
        "messages": [{"role": "user", "content": PRIVATE}],
        "evidence": [],
        "candidates": [{"text": x} for x in "ab"],
    }
    ticket = signing.dumps(held, salt=f"playground {world.project.pk}")
    for path, body in (
        (API + "prompts/release/", {"prompts": [world.held_back.pk]}),
        (API + "runs/", WORKING[API + "runs/"] | {"pretrain_text": world.text.pk}),
        (API + "rounds/", {"model": "base", "pretrain_text": world.text.pk}),
        (API + "playground/send/", {"ticket": ticket}),
        (PAGE + "playground/send/", {"ticket": ticket}),
        (PAGE + "runs/new/ppo/", PPO | {"pretrain_text": world.text.pk}),
        (PAGE + "runs/new/ppo/", PPO | {"snapshot": world.snapshot.name}),
        (PAGE + "generate/", {"others": "base", "k": 2, "corpus": world.corpus.name}),
        (PAGE + "evaluations/", {"models": "base", "corpus": world.corpus.name}),
    ):
        assert not try_out("outsider", path.format(slug="beta"), body).changes, path
        assert try_out("admin", path.format(slug="alpha"), body).changes, path
    assert not try_out("admin", "/projects/alpha/prompts/0/release/", {}).changes


@pytest.mark.parametrize("name", ["../../{}", "/{}", "..\\\\..\\\\{}"])
def test_an_uploads_name_decides_nothing_of_where_it_is_kept(world, decoy, name):
    name, before = name.format(str(decoy / "new.txt").lstrip("/")), files()
    part = encode_multipart(BOUNDARY, {"file": io.BytesIO(b"Some text")}).replace(
        b'filename="file"', f'filename="{name}"'.encode()
    )
    for path in ("uploads/", "pretraining-texts/", f"corpora/{world.corpus.pk}/documents/"):
        assert world.who["admin"].api("post", path, part, content_type=f"{MULTIPART_CONTENT} ").status_code < 300
    page = world.who["admin"].post(f"corpora/{world.corpus.pk}/", folder=io.BytesIO(b"Text"), paths=json.dumps([name]))
    assert page.redirect_chain
    assert all(re.fullmatch(r"[0-9a-f]+(\.txt)?|names\.json", path.name) for path in files() - before)
    assert sorted(path.name for path in decoy.iterdir()) == ["config.json", "data.jsonl"]


def test_a_zip_files_members_are_only_read(tmp_path, decoy):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name in ("../models/decoy/data.txt", f"{decoy}/new.txt", "..\\up.txt"):
            archive.writestr(name, "Harmless")
        (link := zipfile.ZipInfo("link.txt")).external_attr = (stat.S_IFLNK | 0o777) << 16
        archive.writestr(link, str(decoy / "data.jsonl"))
        archive.writestr("inner.zip", zipped({"a.txt": "Deeper"}))
    found, problems = read_documents(tmp_path / "upload", "a.zip", file.getvalue())
    assert [each.text for each in found] == ["Harmless"] * 3
    assert [(each["file"], "is a link" in each["reason"]) for each in problems] == [
        ("link.txt", True),
        ("inner.zip", False),
    ]
    assert {path.name for path in tmp_path.rglob("*.*")} == {"config.json", "data.jsonl"}


@pytest.mark.parametrize(("method", "said"), [(zipfile.ZIP_DEFLATED, "damaged"), (zipfile.ZIP_BZIP2, "bzip2")])
def test_a_member_that_is_larger_than_it_claims_is_not_unpacked(tmp_path, method, said):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        archive.writestr("a.txt", "a" * 2**20)
        archive.getinfo("a.txt").file_size = 10
    found, [problem] = read_documents(tmp_path / "upload", "a.zip", file.getvalue())
    assert (found, said in problem["reason"]) == ([], True)


def test_downloads_and_what_is_in_them_have_plain_names(world):
    admin = world.who["admin"]
    for name in ('a"; filename="b', "a\r\nSet-Cookie: b", "a\n", "..", "a/b"):
        assert admin.api("post", "snapshots/", {"name": name + "."}).status_code == 400
        assert admin.api("post", "runs/", WORKING[API + "runs/"] | {"name": name + "."}).status_code == 400
        assert admin.api("get", "export/", {"split": name}).status_code == 400
    assert world.who["site_admin"].api("post", "/projects/", {"name": '../"a\\b'}).json()["slug"] == "ab"
    for path in (
        f"export/?folder=1&type=jsonl&snapshot={world.snapshot.name}",
        f"runs/{world.run.pk}/checkpoint/",
        f"jobs/{world.finished_import.pk}/rejected/",
    ):
        response = admin.api("get", path)
        assert re.fullmatch(r'attachment; filename="\w[\w.-]*"', response["Content-Disposition"])
        assert response["X-Content-Type-Options"] == "nosniff"
        if response["Content-Type"] == "application/zip":
            names = zipfile.ZipFile(io.BytesIO(response.getvalue())).namelist()
            assert names
            assert all(re.fullmatch(r"(\w[\w.-]*/?)+", name) for name in names)


def test_an_automatic_guard_copies_no_run_of_another_project(world, try_out):
    body = WORKING[API + "runs/"] | {"reward_model": world.round.policy.reward_model, "guard": "auto"}
    response = try_out("outsider", "/api/v1/projects/beta/runs/", body)
    assert world.run.name not in response.said + str(response.passed_on)
