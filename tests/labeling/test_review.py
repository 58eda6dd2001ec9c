import pytest

from labeling import projects
from labeling.models import Labeler, Ranking, Task
from tests.cast import exported, load, tasks


@pytest.fixture
def disputed(cast, project):
    projects.change(project, labelers_per_task=2)
    load(project, tasks(2, 2))
    for person, second in ((cast.one, {"A": 1, "B": 2}), (cast.two, {"A": 2, "B": 1})):
        person.rank()
        person.rank(second)
    return Task.objects.last()


def queue(cast):
    return [task.pk for task in cast.admin.get("review/").context["tasks"]]


def chosen(project):
    return "".join(row["chosen"][-1] for row in exported(project, "pairs")[2:])


def test_a_disagreement_waits_until_it_is_accepted(cast, project, disputed):
    assert queue(cast) == [disputed.pk]
    cast.admin.post(f"review/tasks/{disputed.pk}/", action="accept")
    assert (queue(cast), chosen(project)) == ([], "AB")


def test_a_correction_replaces_the_votes_and_keeps_them(cast, project, disputed):
    cast.admin.post(f"review/tasks/{disputed.pk}/", action="correct", rank=[2, 1])
    assert (queue(cast), chosen(project), cast.three.next()) == ([], "B", None)
    assert [row["status"] for row in exported(project, "pairs", everything=True)[2:]] == [
        "rejected",
        "rejected",
        "current",
    ]


def test_rejected_work_frees_its_task_and_can_be_restored(cast, project, disputed):
    ranking = Ranking.objects.last()
    cast.admin.post(f"review/rankings/{ranking.pk}/", action="reject")
    assert (queue(cast), chosen(project), cast.two.next()) == ([], "A", None)
    assert cast.two.script(f"{ranking.assignment_id}/undo").status_code == 400
    assert Task.objects.values_list("taken", "done").last() == (1, 1)
    assert "is not current" in cast.admin.post(f"review/rankings/{ranking.pk}/", action="reject").text
    cast.admin.post(f"review/rankings/{ranking.pk}/", action="restore")
    assert (chosen(project), cast.three.next()) == ("AB", None)


def test_one_more_labeler_is_asked_once(cast, project, disputed):
    for _ in range(2):
        cast.admin.post(f"review/tasks/{disputed.pk}/", action="ask")
    cast.three.rank()
    assert (chosen(project), cast.four.next()) == ("ABA", None)


def test_imported_disagreements_are_reviewed_too(cast, project):
    load(project, tasks(1, 2, rankings=[{"ranks": [1, 2]}, {"ranks": [2, 1]}]))
    [task] = queue(cast)
    cast.admin.post(f"review/tasks/{task}/", action="ask")
    assert cast.one.next()


def test_excluding_a_labeler_takes_their_work_out_and_can_be_undone(cast, project, disputed):
    before, url = exported(project), f"review/labelers/{Labeler.objects.get(name='two').pk}/"
    cast.admin.post(url, action="exclude")
    assert (len(exported(project, "pairs")), Ranking.objects.count(), queue(cast)) == (2, 4, [])
    assert cast.two.api("post", "next/").status_code == 403
    assert set(Task.objects.values_list("taken", "done")) == {(1, 1)}
    cast.admin.post(url, action="include")
    assert (exported(project), cast.three.next(), queue(cast)) == (before, None, [disputed.pk])


@pytest.mark.parametrize(("action", "back"), [("uphold", False), ("dismiss", True)])
def test_a_reported_prompt_is_out_until_an_admin_decides(cast, project, action, back):
    projects.change(project, labelers_per_task=2)
    load(project, tasks(1, 2))
    cast.one.rank()
    cast.two.script(f"{cast.two.next()['assignment']}/skip", reason="A home address", report=True)
    assert (cast.three.next(), exported(project, "trl")) == (None, [])
    assert "A home address" in cast.admin.get("review/").text
    assert "A home address" not in cast.admin.post(f"review/prompts/{project.prompts.get().pk}/", action=action).text
    assert bool(cast.three.next()) == bool(exported(project, "trl")) == back
