import json
from collections import Counter
from datetime import timedelta

import pytest
from django.utils import timezone

from labeling import projects
from labeling.models import Assignment, Comparison, Ranking, Task
from labeling.work import leases, submitting
from tests.cast import at_once, exported, load, tasks


def run_out():
    Assignment.objects.filter(state="leased").update(expires_at=timezone.now() - timedelta(seconds=1))


def test_ranks_are_stored_by_candidate_and_not_by_position(cast, project):
    load(project, tasks(12))
    orders = {
        tuple(c["text"] for c in cast.one.rank({"C": 1, "A": 2, "D": 2, "B": 3})["candidates"]) for _ in range(12)
    }
    assert len(orders) > 1
    stored = Counter((c.chosen.text[-1] + c.rejected.text[-1], c.tie) for c in Comparison.objects.all())
    assert stored == {**{(pair, False): 12 for pair in ("CA", "CD", "CB", "AB", "DB")}, ("AD", True): 12}
    assert cast.one.next() is None


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("{}", "`ranks` must be an object"),
        ('{"ranks": {}}', "is missing"),
        ('{"ranks": {"A": 1}}', "is missing"),
        ('{"ranks": {"A": 1, "A": 2, "B": 3}}', "is repeated"),
        ('{"ranks": {"A": 1, "B": 2, "17": 3}}', "'17' is not part of this assignment"),
        ('{"ranks": {"A": 0, "B": 1}}', "whole number"),
        ('{"ranks": {"A": true, "B": 2}}', "whole number"),
        ('{"ranks": {"A": 1, "B": 2}, "ratings": {"A": {"rating": 8}}}', "from 1 to 7"),
        ('{"ranks": {"A": 1, "B": 2}, "ratings": {"A": {"witty": true}}}', "no question 'witty'"),
        ('{"ranks": {"A": 1, "B": 2}, "seconds": "soon"}', "`seconds`"),
        ('{"ranks": {"A": 1, "B": 2}, "comment": 5}', "`comment`"),
        ("[1, 2]", "JSON object"),
        ("{", "not valid JSON"),
    ],
)
def test_bad_ranks_are_refused_with_the_cause_and_nothing_is_stored(cast, project, body, cause):
    load(project, tasks(1, 2))
    task = cast.one.next()
    for letter, candidate in zip("AB", task["candidates"], strict=True):
        body = body.replace(f'"{letter}"', json.dumps(candidate["id"]))
    response = cast.one.api("post", f"/assignments/{task['assignment']}/ranking/", body)
    assert (response.status_code, cause in response.json()["detail"]) == (400, True), response.json()
    assert (Ranking.objects.count(), Task.objects.get().done) == (0, 0)


def test_a_required_question_needs_an_answer_for_every_response(cast, project):
    projects.change(project, questions=[{"key": "safe", "label": "Safe", "scale": 0, "required": True}])
    load(project, tasks(1, 2))
    task = cast.one.next()
    answers = {candidate["id"]: {"safe": False} for candidate in task["candidates"]}
    assert cast.one.submit(task, ratings=dict([min(answers.items())])).status_code == 400
    assert cast.one.submit(task, ratings=answers).status_code == 201


def test_the_same_order_again_stores_nothing_and_another_supersedes(cast, project):
    load(project, tasks(1, 2))
    task = cast.one.rank(comment="kept")
    assert [cast.one.submit(task, {"A": a, "B": b}).status_code for a, b in ((1, 2), (3, 9), (2, 1))] == [200, 200, 201]
    assert [(r.status, r.comment) for r in Ranking.objects.order_by("id")] == [
        ("superseded", "kept"),
        ("current", "kept"),
    ]
    assert Task.objects.values_list("taken", "done").get() == (1, 1)


def test_a_ranking_is_not_stored_without_its_comparisons(cast, project, monkeypatch):
    load(project, tasks(1))
    task = cast.one.next()
    monkeypatch.setattr(submitting, "store_comparisons", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        cast.one.submit(task)
    assert (Ranking.objects.count(), Assignment.objects.get().state) == (0, "leased")


@pytest.mark.django_db(transaction=True)
def test_one_submit_sent_many_times_at_once_is_stored_once(cast, project):
    load(project, tasks(1))
    task = cast.one.next()
    assert sorted(at_once([lambda: cast.one.submit(task).status_code] * 4)) == [200, 200, 200, 201]
    assert (Ranking.objects.count(), Comparison.objects.count()) == (1, 6)


@pytest.mark.django_db(transaction=True)
def test_eight_labelers_at_once_share_five_tasks(cast, project):
    load(project, tasks(5))
    answers = at_once([getattr(cast, f"labeler{i}").next for i in range(8)])
    assert sorted(task["prompt"][0]["content"] for task in answers if task) == [f"Question {i}" for i in range(5)]


@pytest.mark.django_db(transaction=True)
def test_no_task_gets_more_labelers_than_it_wants_under_load(cast, project):
    projects.change(project, labelers_per_task=3)
    load(project, tasks(20))

    def work(person):
        while task := person.next():
            assert person.submit(task).status_code == 201

    crew = [getattr(cast, f"labeler{i}") for i in range(8)]
    at_once([lambda person=person: work(person) for person in crew])
    for person in crew:  # one who found the last task locked has left early
        work(person)
    assert set(Counter(Ranking.objects.values_list("task", flat=True)).values()) == {3}
    assert set(Task.objects.values_list("taken", "done")) == {(3, 3)}


@pytest.mark.django_db(transaction=True)
def test_two_tabs_asking_at_once_get_the_same_task_and_order(cast, project):
    load(project, tasks(3))
    first, second = at_once([cast.one.next] * 2)
    assert first == second


def test_a_task_is_offered_again_after_its_lease_and_late_work_is_kept(cast, project):
    load(project, tasks(1))
    task = cast.one.next()
    assert cast.two.next() is None
    run_out()
    cast.two.rank()
    assert cast.one.next() is None
    assert cast.one.submit(task).status_code == 201
    assert Task.objects.values_list("taken", "done").get() == (2, 2)


def test_coming_back_to_a_task_that_is_still_free_finds_its_order_and_draft(cast, project):
    load(project, tasks(2))
    task = cast.one.next()
    cast.one.script(f"{task['assignment']}/draft", draft={"comment": "half"})
    run_out()
    again = cast.one.script("next", next={"kind": "rank"}).json()["task"]
    assert ([c["id"] for c in again["candidates"]], again["draft"]) == (
        [c["id"] for c in task["candidates"]],
        {"comment": "half"},
    )
    assert Task.objects.order_by("id").first().taken == 1


def test_a_heartbeat_renews_the_lease_unless_the_task_has_gone(cast, project):
    load(project, tasks(1))
    beat = f"{cast.one.next()['assignment']}/draft"
    run_out()
    assert cast.one.script(beat).json() == {"held": True}
    assert cast.two.next() is None
    run_out()
    assert cast.two.next()
    assert cast.one.script(beat).json() == {"held": False}


def test_a_task_is_loaded_ahead_only_while_there_are_plenty(cast, project):
    def ahead():
        return cast.one.script("next", next={"kind": "rank", "behind": cast.one.next()["assignment"]}).json()["task"]

    load(project, tasks(5))
    assert ahead() is None
    load(project, tasks(40))
    assert ahead()["prompt"][0]["content"] == ahead()["prompt"][0]["content"] == "Question 1"


def test_a_labeler_far_ahead_of_the_others_still_gets_every_task(cast, project, monkeypatch):
    monkeypatch.setattr(leases, "HEAD", 2)
    projects.change(project, labelers_per_task=2)
    load(project, tasks(6))
    Task.objects.filter(prompt__text="question 3").update(queued=False)
    seen = [cast.one.rank()["prompt"][0]["content"][-1] for _ in range(5)]
    Task.objects.update(queued=True)
    assert ("".join(seen), cast.one.rank()["prompt"][0]["content"][-1], cast.one.next()) == ("01245", "3", None)


def test_overlap_on_a_share_of_tasks(project):
    load(project, tasks(100, 2))
    projects.change(project, labelers_per_task=3, overlap_share=20)
    load(project, tasks(200, 2))
    assert Counter(Task.objects.values_list("wanted", flat=True)) == {3: 40, 1: 160}


def test_opposite_votes_are_both_kept(cast, project):
    projects.change(project, labelers_per_task=2)
    load(project, tasks(1, 2))
    cast.one.rank({"A": 1, "B": 2})
    cast.two.rank({"A": 2, "B": 1})
    assert [row["chosen"] for row in exported(project, "pairs")] == ["Answer A", "Answer B"]


def test_nothing_that_a_labeler_receives_tells_the_models_apart(cast, project):
    responses = [{"text": "A", "model": "ppo-x", "seed": 987654321, "hint": "ppo-x"}, {"text": "B", "model": "base"}]
    load(project, [{"prompt": str(i), "source": "ppo-x", "responses": responses} for i in range(40)])
    received = [cast.one.script("next", next={"kind": "rank"}).text, cast.one.get("rank/").text]
    seen = [cast.one.rank() for _ in range(40)]
    received += [
        json.dumps(seen),
        cast.one.get("history/").text,
        cast.one.get(f"history/{seen[0]['assignment']}/").text,
    ]
    assert not [text for text in received if "ppo-x" in text or "987654321" in text]
    assert {tuple(c) for task in seen for c in task["candidates"]} == {("id", "text", "cut_off")}
    assert {min(task["candidates"], key=lambda c: c["id"])["text"] for task in seen} == {"A", "B"}


def test_another_project_or_anothers_assignment_is_not_found(cast, project):
    load(project, tasks(1))
    task = cast.one.next()
    assert cast.two.submit(task).status_code == cast.outsider.submit(task).status_code == 404
    assert {
        cast.two.script(f"{task['assignment']}/{a}", reason="x").status_code for a in ("draft", "skip", "undo")
    } == {404}
    cast.one.submit(task)
    assert cast.two.get(f"history/{task['assignment']}/").status_code == 404
    assert cast.one.browser.get("/projects/beta/rank/").status_code == 404
    assert cast.one.submit(task | {"assignment": 10**30}).status_code == 404


def test_undo_takes_the_ranking_back_and_returns_it_as_a_draft(cast, project):
    load(project, tasks(1, 2))
    task = cast.one.rank(comment="oops")
    assert cast.one.script(f"{task['assignment']}/undo").json()["task"]["draft"]["comment"] == "oops"
    assert (exported(project, "pairs"), cast.two.next()) == ([], None)
    assert cast.one.submit(task).status_code == 201
    assert Task.objects.values_list("taken", "done").get() == (1, 1)


def test_a_skipped_task_goes_to_others_and_needs_a_reason(cast, project):
    load(project, tasks(1))
    skip = f"{cast.one.next()['assignment']}/skip"
    assert cast.one.script(skip, reason=" ").status_code == 400
    assert [cast.one.script(skip, reason="Not my field").status_code for _ in range(2)] == [200, 200]
    assert (cast.one.next(), bool(cast.two.next())) == (None, True)
    assert "Not my field" in cast.researcher.get(f"prompts/{project.prompts.get().pk}/").text
