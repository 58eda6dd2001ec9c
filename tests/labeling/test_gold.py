import pytest

from labeling import projects
from labeling.models import Labeler, Task
from labeling.work.gold import score
from tests.cast import exported, load, tasks

RIGHT, WRONG = {"A": 1, "B": 2}, {"A": 2, "B": 1}


@pytest.fixture
def golden(cast, project):
    """Questions 0 to 3 are gold; 4 to 39 are not."""
    projects.change(project, gold_minimum=2, gold_share=0)
    load(project, tasks(40, 2))
    for task in Task.objects.order_by("id")[:4]:
        assert "The task is gold" in cast.admin.post(f"review/tasks/{task.pk}/", action="gold", rank=[1, 2]).text
    project.refresh_from_db()


def is_gold(task):
    return int(task["prompt"][0]["content"].split()[1]) < 4


def test_the_score_counts_the_answers_untied_pairs():
    assert [score(ranks, [1, 2, 2]) for ranks in ([1, 3, 2], [2, 1, 3], [1, 1, 1], [3, 1, 1])] == [1, 0.5, 0.5, 0]


def test_a_new_labeler_qualifies_on_gold_before_any_real_task(cast, project, golden):
    first = cast.one.next()
    assert cast.one.script("next", next={"kind": "rank", "behind": first["assignment"]}).json()["task"] is None
    assert [is_gold(cast.one.rank(RIGHT)) for _ in range(4)] == [True, True, False, False]
    assert not is_gold(cast.researcher.next())


def test_a_labeler_under_the_threshold_is_paused_until_an_admin_resumes_them(cast, project, golden):
    cast.one.rank(RIGHT)
    last = cast.one.rank(WRONG)
    assert cast.one.api("post", "next/").status_code == cast.one.submit(last, RIGHT).status_code == 403
    assert "paused" in cast.one.script("next", next={"kind": "rank"}).json()["paused"]
    assert "50% on 2 tasks" in cast.admin.get("review/").text
    cast.admin.post(f"review/labelers/{Labeler.objects.get(name='one').pk}/", action="resume")
    assert [is_gold(cast.one.rank(RIGHT)) for _ in range(3)] == [True, True, False]


def test_hidden_gold_looks_like_any_task_and_can_pause(cast, project, golden):
    projects.change(project, qualify=False)
    plain = cast.one.script("next", next={"kind": "rank"}).json()["task"]
    cast.one.rank()
    projects.change(project, gold_share=100)
    hidden = cast.one.script("next", next={"kind": "rank"}).json()["task"]
    assert (is_gold(plain), is_gold(hidden), plain.keys(), hidden["draft"]) == (False, True, hidden.keys(), None)
    cast.one.rank(WRONG)
    cast.one.rank(WRONG)
    assert Labeler.objects.get(name="one").paused


def test_gold_reaches_no_training_set_and_no_writer(cast, project, golden):
    for _ in range(3):
        cast.one.rank(RIGHT)
    assert [row["prompt"][0]["content"] for row in exported(project, "trl")] == ["Question 4"]
    assert [row["status"] for row in exported(project, "pairs", everything=True)] == ["gold", "gold", "current"]
    for _ in range(4):
        task = cast.one.script("next", next={"kind": "write"}).json()["task"]
        assert (is_gold(task), task["best"]) == (True, "")
        cast.one.script(f"{task['assignment']}/submit", text="x")


def test_an_answer_must_be_complete_and_prefer_something(cast, project, golden):
    url = f"review/tasks/{Task.objects.last().pk}/"
    assert "must prefer" in cast.admin.post(url, action="gold", rank=[1, 1]).text
    assert "every response a rank" in cast.admin.post(url, action="gold", rank=[1, ""]).text


def test_a_task_that_is_no_longer_gold_is_ordinary(cast, project, golden):
    cast.admin.post(f"review/tasks/{Task.objects.first().pk}/", action="ungold")
    project.refresh_from_db()
    assert (project.gold_tasks, cast.researcher.next()["prompt"][0]["content"]) == (3, "Question 0")


def test_skipping_the_gold_tasks_does_not_qualify(cast, project, golden):
    for _ in range(3):
        cast.one.script(f"{cast.one.next()['assignment']}/skip", reason="No")
    assert is_gold(cast.one.rank(RIGHT))
    assert cast.one.api("post", "next/").status_code == 403
