import hashlib
import json

import pytest

from labeling import erasure, projects, snapshots
from labeling.importing import job as importing
from labeling.models import Candidate, Comparison, Labeler
from rankloop.catalog import services as catalog
from tests.cast import exported, finish, import_file, load, tasks
from training import launching

pytestmark = pytest.mark.django_db(transaction=True)
VOTES = tasks(3, 2, split="train", source="s", rankings=[{"labeler": name, "ranks": [1, 2]} for name in ("ann", "bob")])


def take(project, name=""):
    snapshot = snapshots.take(project, name)
    assert finish(snapshot.job).state == "succeeded"
    snapshot.refresh_from_db()
    return snapshot


def test_the_same_data_gives_the_same_bytes_in_any_project(project):
    for each in (project, other := projects.create("Other")):
        load(each, VOTES)
    first = take(project)
    assert (
        first.sha256
        == take(project).sha256
        == take(other).sha256
        == hashlib.sha256(first.path.read_bytes()).hexdigest()
    )
    assert b'"ann"' not in first.path.read_bytes()


def test_a_snapshot_stays_as_it_was_and_its_card_and_diff_say_what_changed(cast, project):
    load(project, VOTES)
    projects.set_guidelines(project, "Be fair.")
    old, then = take(project, "may"), exported(project)
    Labeler.objects.filter(name="bob").update(excluded=True)
    load(project, [{"prompt": "New", "split": "test", "demonstrations": ["d"]}, {"prompt": "Rude", "report": "Yes"}])
    new = take(project)
    assert exported(project, snapshot=old) == then
    assert (old.card["agreement"]["agreement"]["value"], old.card["guidelines_version"]) == (1, 1)
    assert new.card["sources"][0] == {
        "source": "s",
        "prompts": 3,
        "held_back": 0,
        "rankings": 3,
        "comparisons": 3,
        "demonstrations": 0,
    }
    assert new.card["left_out"] == {"labels": {"excluded": 3}, "prompts": {"reported": 1}}
    changes = cast.researcher.api("get", f"snapshots/{new.pk}/diff/", {"since": "may"}).json()["changes"]
    assert {kind: (c["added"], c["removed"]) for kind, c in changes.items()} == {
        "prompts": (1, 0),
        "rankings": (0, 3),
        "demonstrations": (1, 0),
    }
    assert "Since may" in cast.researcher.get(f"snapshots/{new.pk}/", since="may").text
    assert cast.researcher.api("post", "snapshots/", {"name": "may"}).status_code == 400


def test_a_split_of_a_snapshot_is_told_by_the_field_and_not_by_a_look_alike(project):
    load(project, [{"prompt": "A", "split": "train", "about": {"split": "test"}}, {"prompt": "B", "split": "test"}])
    snapshot = take(project)
    for split in ("", "train", "validation", "test"):
        assert exported(project, snapshot=snapshot, split=split) == exported(project, split=split)


def test_erasing_a_user_id_names_what_held_it(cast, project, tiny_model):
    load(project, VOTES)
    take(project, "before")
    labels = {"responses": ["a", "b"], "rankings": [[1, 2]], "demonstrations": ["d"], "split": "train"}
    rows = [
        {"prompt": "Secret", "user_id": "007", **labels},
        {"prompt": "secret", "user_id": "7"},
        {"user_id": "007", "x": "Secret"},
    ]
    imported = import_file(project, rows)
    held = take(project, "held")
    run = launching.launch(
        project, launching.Request("sft", "child", tiny_model, snapshot="held", settings={"max_new_tokens": 2}), None
    )
    assert "Secret" in json.dumps(list(finish(run.job) and run.points.values_list("samples")))
    catalog.create("grandchild", kind="policy", folder="x", parents=["child"])

    result = finish(erasure.start(project, "007")).result
    assert result == {"prompts": 1, "snapshots": ["held"], "checkpoints": ["child", "grandchild"]}
    assert (Candidate.objects.count(), Comparison.objects.count(), project.prompts.get(user_id="7").held_back) == (
        6,
        6,
        "",
    )
    left = [
        exported(project, everything=True),
        list(run.points.values_list("samples")),
        importing.report_path(imported).read_text(),
    ]
    assert "Secret" not in json.dumps(left)
    again = {"method": "sft", "name": "again", "model": "child", "snapshot": "held"}
    assert "has been erased" in cast.admin.api("post", "runs/", again).json()["detail"]
    assert cast.admin.api("delete", f"snapshots/{held.pk}/").status_code == 204
    assert not held.path.exists()
    assert "was discarded" in cast.admin.api("get", "export/", {"snapshot": "held"}).json()["detail"]


def test_discarding_keeps_a_file_that_another_snapshot_shares(project):
    load(project, VOTES)
    first, second = take(project), take(project)
    snapshots.discard(first)
    assert len(exported(project, snapshot=second)) == 3
