import json

import pytest
from django.db import connection
from django.db.models import Count

from labeling import projects
from labeling.importing import job as importing
from labeling.importing.store import Store
from labeling.models import Candidate, Comparison, Task
from rankloop import sql
from rankloop.jobs import services
from tests.cast import at_once, exported, finish, import_file, tasks

pytestmark = pytest.mark.django_db(transaction=True)
FULL = {
    "prompt": [{"role": "user", "content": "Hi"}],
    "user_id": "007",
    "source": "customer",
    "responses": [{"text": "a", "model": "m1"}, {"text": "b", "model": "m2"}, {"text": "c", "model": "m2"}],
    "rankings": [{"labeler": "a", "ranks": [2, 1, 2]}],
    "demonstrations": [{"text": "d", "labeler": "a"}],
}


def counts(job, *names):
    assert job.result, job.error
    return tuple(job.result[name] for name in names)


def test_the_native_format_is_stored_whole_and_once(project):
    assert counts(import_file(project, [FULL]), "prompts", "rankings", "comparisons", "tasks") == (1, 1, 3, 0)
    before = exported(project)
    assert {key: before[0][key] for key in ("prompt", "user_id", "source", "responses")}.items() <= FULL.items()
    assert before[0]["rankings"][0]["ranks"] == [2, 1, 2]
    for again in ([FULL], before):
        assert counts(import_file(project, again), "prompts", "candidates", "rankings", "demonstrations") == (0,) * 4
    assert exported(project) == before


def test_ids_stay_text_and_numbers_become_text(project):
    import_file(project, [{"Prompt ": "p", "User ID": user, "responses": [42, "x"]} for user in ("007", 7, 7.0)])
    assert [(row["user_id"], row["responses"][0]["text"]) for row in exported(project)] == [("007", "42"), ("7", "42")]


def test_characters_that_postgresql_refuses_are_replaced_everywhere(project):
    import_file(project, [{"prompt": "a\0b", "responses": ["\ud83d", "c"], "note\0": {"x": "\0"}}])
    [row] = exported(project)
    assert (row["prompt"][0]["content"], row["responses"][0]["text"], row["note�"]) == ("a�b", "�", {"x": "�"})


def test_unranked_responses_become_tasks_without_identical_or_empty_ones(project):
    rows = [["a", "a ", "", "b"], ["same", "same"], [str(i) for i in range(11)]]
    import_file(project, [{"prompt": str(i), "responses": responses} for i, responses in enumerate(rows)])
    assert [len(task.candidate_ids) for task in Task.objects.order_by("id")] == [2, 6, 5]
    assert Candidate.objects.count() == 17


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ({"title": "x"}, "no `prompt`; it has title"),
        ({"prompt": " "}, "prompt is empty"),
        ({"prompt": [{"role": "assistant", "content": "x"}]}, "must end with the user's turn"),
        ({"prompt": [{"role": "narrator", "content": "x"}]}, "role must be"),
        ({"prompt": "p", "split": "holdout"}, "train, validation or test"),
        ({"prompt": "p", "responses": ["a", None]}, "response is missing"),
        ({"prompt": "p", "responses": ["a", "b"], "rankings": [{"ranks": [1]}]}, "1 ranks for 2 responses"),
        ({"prompt": "p", "responses": ["a", "b"], "rankings": [{"ranks": [0, 1]}]}, "start at 1"),
        ({"prompt": "p", "responses": ["a", "b"], "rankings": [{"ranks": [1, "best"]}]}, "must be a number"),
        ({"prompt": "p", "user_id": "u" * 151}, "longer than 150"),
        (17, "must be an object"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_row_is_kept_in_the_report_and_good_ones_are_stored(project, row, reason):
    job = import_file(project, [FULL, row])
    [rejected] = job.result["rejected"]
    assert (job.result["prompts"], rejected["line"]) == (1, 2)
    assert reason in rejected["reason"]
    assert json.loads(importing.report_path(job).read_text())["row"] == row


def test_strict_stores_nothing_if_a_row_is_bad(project):
    assert "Nothing was stored" in import_file(project, [FULL, {}], strict=True).error
    assert not project.prompts.exists()
    assert counts(import_file(project, [FULL], strict=True), "prompts") == (1,)


def test_a_file_with_nothing_usable_fails(project):
    assert "No row can be used" in import_file(project, b"").error


def test_a_mapped_column_is_read_in_place_of_the_field(project):
    import_file(project, [{"Asked": "q", "prompt": "old", "who": 5}], mapping={"prompt": "asked", "user_id": "who"})
    [row] = exported(project)
    assert (row["prompt"][0]["content"], row["user_id"], row["original_prompt"]) == ("q", "5", "old")


def test_a_given_split_is_honoured_and_a_user_in_two_is_reported(project):
    import_file(project, [{"prompt": "a", "user_id": "u"}], split="test")
    job = import_file(project, [{"prompt": "b", "user_id": "u", "split": "train"}], split="test")
    assert [row["split"] for row in exported(project)] == ["test", "train"]
    assert job.result["users_in_two_splits"] == ["u"]


def test_equal_votes_count_twice_only_if_nobody_signed_them(project):
    rows = tasks(1, 2, rankings=[{"ranks": [1, 2]}, {"ranks": [1, 2], "labeler": "a"}]) * 2
    assert [counts(import_file(project, rows), "rankings") for _ in range(2)] == [(3,), (0,)]


def test_an_import_that_was_interrupted_adds_only_the_rest(project, monkeypatch):
    add = Store.add

    def add_then_fail(store, batch):
        if store.counts["prompts"]:
            raise OSError("No space left on device")
        add(store, batch)

    with monkeypatch.context() as patch:
        patch.setattr(Store, "add", add_then_fail)
        job = import_file(project, tasks(600, rankings=[{"ranks": [1, 2, 3, 4]}]))
    assert "No space left" in job.error
    assert 0 < project.prompts.filter(held_back="").count() < 600
    services.resume(job)
    finish(job)
    assert (project.prompts.filter(held_back="").count(), Comparison.objects.count()) == (600, 3600)


def test_two_imports_of_one_file_at_once_store_it_once(project):
    jobs = at_once([lambda: import_file(type(project).objects.get(), tasks(300))] * 2)
    assert sum(counts(job, "prompts")[0] for job in jobs) == Task.objects.filter(queued=True).count() == 300


def message(name, parent, role, rank=None, **more):
    return {"message_id": name, "parent_id": parent, "text": name, "role": role, "rank": rank, **more}


def test_both_oasst_forms_give_the_same_records(project):
    root, follow_up = (
        message("root", None, "prompter", user_id="asker"),
        message("more", "best", "prompter", user_id="x"),
    )
    best, worse = message("best", "root", "assistant", 0, user_id="w"), message("worse", "root", "assistant", 1)
    gone = message("gone", "root", "assistant", 2, deleted=True)
    made = [message(name, "more", "assistant", rank, synthetic=True, model_name="m") for rank, name in enumerate("yz")]
    tree = root | {"replies": [best | {"replies": [follow_up | {"replies": made}]}, worse, gone]}
    other = projects.create("Other")
    import_file(project, [worse, root, *made, follow_up, gone, best])
    import_file(other, [{"message_tree_id": "root", "prompt": tree}])
    for each in (project, other):
        rows = exported(each, "pairs")
        assert [(len(r["prompt"]), r["user_id"], r["chosen"], r["rejected"]) for r in rows] == [
            (1, "asker", "best", "worse"),
            (3, "asker", "y", "z"),
        ]
        assert [[d["text"] for d in row["demonstrations"]] for row in exported(each)] == [["best"], []]


def test_oasst_messages_in_a_ring_or_without_a_parent_are_rejected(project):
    rows = [message("ok", None, "prompter"), message("a", "b", "prompter"), message("b", "a", "assistant")]
    job = import_file(project, [*rows, message("c", "absent", "assistant")])
    assert [row["line"] for row in job.result["rejected"]] == [2, 3, 4]


@pytest.mark.parametrize(("name", "rankings", "pairs"), [("en-validation", 416, 1022), ("en_100_tree", 212, 754)])
def test_real_oasst_files(project, public_data, name, rankings, pairs):
    job = import_file(project, (public_data / "oasst" / f"{name}.jsonl").read_bytes())
    assert counts(job, "rankings", "comparisons") == (rankings, pairs)
    assert len(exported(project, "pairs")) == pairs
    users = project.prompts.exclude(user_id="").values("user_id").annotate(splits=Count("split", distinct=True))
    assert not users.filter(splits__gt=1)


def test_after_a_large_import_postgresql_knows_how_many_rows_there_are(project, monkeypatch):
    monkeypatch.setattr("labeling.importing.job.LARGE", 7)
    assert import_file(project, [{"prompt": f"Question {i}"} for i in range(7)]).result["prompts"] == 7
    if connection.vendor == "postgresql":
        assert sql.execute("SELECT reltuples FROM pg_class WHERE relname = 'labeling_prompt'") == [(7,)]
