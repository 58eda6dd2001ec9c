import json

from labeling import projects
from tests.cast import exported, load, tasks


def test_three_labelers_at_k4_give_18_pairs_each_with_its_labeler(project):
    load(project, tasks(1, rankings=[{"labeler": name, "ranks": [1, 2, 2, 3]} for name in "abc"]))
    rows = exported(project, "pairs")
    assert [sum(row["labeler"] == name for row in rows) for name in {row["labeler"] for row in rows}] == [6, 6, 6]
    assert {row["k"] for row in rows} == {4}
    assert (sum(row["tie"] for row in rows), len(exported(project, "trl"))) == (3, 15)


def test_a_pair_has_models_ratings_and_time(cast, project):
    load(project, [{"prompt": "p", "user_id": "u", "responses": [{"text": t, "model": f"m{t}"} for t in "AB"]}])
    task = cast.labeler.next()
    ratings = {c["id"]: {"rating": 7 if c["text"] == "B" else 2} for c in task["candidates"]}
    cast.labeler.submit(task, {"A": 2, "B": 1}, ratings=ratings, seconds=0.001)
    [row] = exported(project, "pairs")
    assert row.items() >= {"chosen": "B", "chosen_model": "mB", "rejected_model": "mA", "user_id": "u"}.items()
    assert (row["chosen_ratings"], row["rejected_ratings"], row["seconds"]) == ({"rating": 7}, {"rating": 2}, 0.001)
    [row] = exported(project, "trl")
    assert row == {
        "prompt": [{"role": "user", "content": "p"}],
        "chosen": [{"role": "assistant", "content": "B"}],
        "rejected": [{"role": "assistant", "content": "A"}],
    }


def test_the_page_downloads_one_split(cast, project):
    load(project, [{"prompt": split, "split": split} for split in ("train", "test")])
    response = cast.researcher.get("export/", format="native", split="test")
    assert "alpha-native-test.jsonl" in response["Content-Disposition"]
    assert json.loads(response.getvalue())["split"] == "test"
    assert "cannot mark labels as unfit" in cast.researcher.get("export/", format="trl", all="on").text


def test_superseded_work_is_exported_only_on_request(cast, project):
    load(project, tasks(1, 2))
    cast.labeler.submit(cast.labeler.rank(), {"A": 2, "B": 1})
    assert [row["chosen"] for row in exported(project, "pairs")] == ["Answer B"]
    assert [row["status"] for row in exported(project, "pairs", everything=True)] == ["superseded", "current"]


def test_open_tasks_come_back_as_they_were(project):
    load(project, [{"prompt": "p", "responses": list("abcde"), "tasks": [[0, 1], [2, 3, 4]]}])
    load(other := projects.create("Other"), exported(project))
    assert [len(task.candidate_ids) for task in other.tasks.order_by("id")] == [2, 3]
