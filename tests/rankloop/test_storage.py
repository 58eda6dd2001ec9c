import io
import os
import zipfile
from datetime import timedelta

import pytest
from django.test.client import MULTIPART_CONTENT
from django.utils import timezone

from labeling import erasure, snapshots
from labeling.importing import job as importing
from labeling.importing.files import Options
from rankloop import storage, uploads
from rankloop.catalog import download
from rankloop.catalog import services as catalog
from rankloop.errors import Refused
from rankloop.jobs.models import Stored
from rankloop.storage import tidying
from tests import services
from tests.cast import exported, finish
from tests.servers import local_server


def folder_of(path, **files):
    for name, content in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(content)
    return path


def test_a_folder_reaches_another_host_whole_and_only_once_published(move_to, bucket):
    files = {"empty": b"", "in/ner é%.gz": b"text", "large": os.urandom(9 * 2**20)}  # the last goes in several parts
    ready = storage.prepare(folder_of((home := move_to("a")) / "made", **files))
    assert not storage.fetch(move_to("b") / "checkpoints/x").exists()
    move_to("a")
    ready.publish(home / "checkpoints/x")
    there = move_to("b") / "checkpoints/x"
    assert (storage.read(there / "in/ner é%.gz", last=2).read(), there.exists()) == (b"xt", False)
    assert storage.local("./checkpoints/x") == str(there)
    assert {name: (there / name).read_bytes() for name in storage.sizes(there)} == files


def test_what_is_replaced_removed_or_abandoned_leaves_the_bucket_and_every_host(move_to, bucket):
    def put(name, content):
        storage.put(folder_of((home := move_to("a")) / "made", file=content), home / name)

    for name in ("kept", "replaced", "gone/x"):
        put(name, b"old")
        storage.fetch(move_to("b") / name)
    put("replaced", b"new")
    storage.remove(move_to("c") / "gone")
    storage.prepare(folder_of(move_to("a") / "never", file=b"published"))
    home = move_to("b")
    assert (storage.fetch(home / "replaced") / "file").read_bytes() == b"new"
    tidying.tidy()
    assert (sorted(path.parent.name for path in home.rglob("file")), len(bucket.objects())) == (["kept", "replaced"], 3)
    Stored.objects.update(stored_at=timezone.now() - timedelta(days=2))
    tidying.tidy()
    assert len(bucket.objects()) == Stored.objects.count() == 2


def test_each_step_from_upload_to_erasure_may_run_on_a_new_host(move_to, bucket, project, cast):
    rows = b'{"prompt": "Private", "user_id": "u1"}\n{"user_id": "u1", "text": 5, "note": "Private"}\n'
    key = uploads.stage(project.slug, [("rows.jsonl", io.BytesIO(rows))])
    move_to("importer")
    job = finish(importing.start(project, Options(), upload=key))
    move_to("snapshots")
    finish((snapshot := snapshots.take(project)).job)
    move_to("web")
    assert "Succeeded" in cast.admin.api("get", f"jobs/{job.pk}/").json()["log"]
    assert b"Private" in b"".join(cast.admin.api("get", f"jobs/{job.pk}/rejected/").streaming_content)
    snapshot.refresh_from_db()
    assert len(exported(project, snapshot=snapshot)) == 1
    move_to("eraser")
    assert finish(erasure.start(project, "u1")).result["snapshots"] == ["v1"]
    snapshots.discard(snapshot)
    for host in ("first", "importer", "snapshots", "web", "eraser"):
        home = move_to(host)
        tidying.tidy()
        assert not [path for path in home.rglob("*") if path.is_file() and b"Private" in path.read_bytes()]
    client = services.client(bucket.env)
    left = [client.get_object(Bucket="rankloop", Key=each["Key"])["Body"].read() for each in bucket.objects()]
    assert (b"Succeeded" in b"".join(left), b"Private" in b"".join(left)) == (True, False)


def test_an_added_model_is_copied_and_downloads_from_any_host(move_to, tmp_path):
    folder = folder_of(tmp_path / "model", **{"config.json": b'{"model_type": "llama"}', "weights": b"123"})
    with pytest.raises(Refused, match="Other hosts cannot see"):
        catalog.resolve(str(folder), None)
    checkpoint = catalog.add_folder("mine", folder)
    move_to("web")
    assert catalog.config(catalog.resolve("mine", [])) == {"model_type": "llama"}
    archive = zipfile.ZipFile(io.BytesIO(b"".join(download.response(checkpoint).streaming_content)))
    assert archive.read("mine/weights") == b"123"
    catalog.remove("mine")
    assert ((folder / "weights").exists(), storage.sizes(checkpoint.path)) == (True, {})


def test_wrong_keys_fail_a_job_and_an_outage_postpones_it(move_to, project, cast, settings, monkeypatch):
    assert settings.STORAGE_URL in storage.check()
    settings.STORAGE_URL += "/other-keys"
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    assert finish(snapshots.take(project).job).error == "The storage answered SignatureDoesNotMatch."
    settings.STORAGE_URL += "/down"
    with local_server(lambda *_: (503, {}, b"")) as address:
        monkeypatch.setenv("AWS_ENDPOINT_URL", address)
        monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
        job = finish(snapshots.take(project).job)
        upload = cast.admin.api("post", "uploads/", {"file": io.BytesIO(b"Why?")}, content_type=MULTIPART_CONTENT)
    assert (upload.status_code, upload.headers["Retry-After"]) == (503, "5")
    assert (job.state, job.crashes, job.not_before > timezone.now()) == ("queued", 0, True)


def test_a_process_that_would_look_for_files_in_the_wrong_place_is_refused(move_to, project, settings):
    url, settings.STORAGE_URL = settings.STORAGE_URL, ""
    finish(snapshots.take(project).job)
    storage.check_choice()
    settings.STORAGE_URL = url
    with pytest.raises(Refused, match="back it up and restore it"):
        storage.check_choice()
    finish(snapshots.take(project).job)
    settings.STORAGE_URL = ""
    with pytest.raises(Refused, match="set RANKLOOP_STORAGE_URL here too"):
        storage.check_choice()
