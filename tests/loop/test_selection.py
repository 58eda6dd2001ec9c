import pytest

from labeling import generation
from labeling.models import Ranking, Task
from rankloop.catalog import services as catalog
from rankloop.jobs.models import Job
from tests import tiny
from tests.cast import finish, load
from training import launching, selection


def test_doubtful_training_tasks_come_first_beside_a_random_share(cast, project, reward):
    clear = [{"prompt": f"Question {i}", "responses": ["aaa a", "zzz zz"], "split": "train"} for i in range(20)]
    close = [
        {"prompt": f"Question {i}", "responses": ["aaa a", "aaa a."], "split": split}
        for i, split in ((20, "validation"), (21, "train"), (22, "train"))
    ]
    load(project, clear + close)
    body = {"kind": "order", "model": reward, "settings": {"count": 2, "random_share": 0}}
    assert finish(Job.objects.get(pk=cast.admin.api("post", "assistance/", body).json()["id"])).result == {
        "scored": 22,
        "put_first": 2,
    }
    asked = [cast.one.rank()["prompt"][0]["content"] for _ in range(3)]
    assert (set(asked[:2]), asked[2]) == ({"Question 21", "Question 22"}, "Question 0")


@pytest.mark.once
@pytest.mark.django_db(transaction=True)  # or the heartbeat would wait for the lock of the test's own transaction
def test_only_rankings_that_the_model_has_not_learned_are_sent_to_review(cast, project, tiny_model):
    wrong = {"responses": ["aaa a", "zzz zz"], "rankings": [{"labeler": "odd", "ranks": [2, 1]}], "split": "train"}
    load(project, [*tiny.records(), {"prompt": "Question 50", **wrong}])
    settings = {"epochs": 12, "batch_size": 4, "learning_rate": 5e-3, "validations": 0}
    assert (
        finish(launching.launch(project, launching.Request("rm", "rm", tiny_model, settings=settings), None).job).error
        == ""
    )
    load(project, [{"prompt": f"Question {i}", **wrong} for i in (51, 52)])
    assert finish(selection.start(project, "audit", "rm", {"confidence": 0.7}, None)).result == {
        "checked": 5,
        "sent_to_review": 2,
    }
    one, other = Ranking.objects.filter(contradiction__gt=0).order_by("id")
    assert ["Question 5" + end in cast.admin.get("review/").text for end in "012"] == [False, True, True]
    cast.admin.post(f"review/rankings/{one.pk}/", action="accept")
    cast.admin.post(f"review/rankings/{other.pk}/", action="reject")
    assert "contradicts" not in cast.admin.get("review/").text
    assert list(Ranking.objects.filter(pk__in=[one.pk, other.pk]).order_by("id").values_list("status", flat=True)) == [
        "current",
        "rejected",
    ]


@pytest.mark.once
def test_k_are_picked_from_a_pool_for_training_prompts_only(project, remote, reward):
    said = {"1": iter(["zzz zz", "aaa a", "az z", "aaa a."]), "2": iter(["zzz zz", "aaa a"])}
    load(project, [{"prompt": "Question 1", "split": "train"}, {"prompt": "Question 2", "split": "validation"}])
    settings = {"pool": 4, "reward_model": reward, "random_share": 0}
    assert (
        finish(generation.start(project, [remote("m", lambda asked: next(said[asked[-1]]))], 2, settings, None)).error
        == ""
    )
    found = [sorted(task.prompt.candidates.values_list("text", flat=True)) for task in Task.objects.order_by("id")]
    assert found == [["aaa a", "aaa a."], ["aaa a", "zzz zz"]]


@pytest.mark.once
def test_the_playground_picks_the_best_of_n_and_sends_it_to_the_labelers(
    cast, project, remote, reward, tiny_model, tmp_path
):
    load(project, [{"prompt": "Older", "responses": ["x", "y"]}])
    said = iter(["zzz zz", "aaa a", "az z"] * 2)
    models = [remote("far", lambda _: next(said)), catalog.add_folder("near", tmp_path / tiny_model).name]
    body = {
        "prompt": "Question 1",
        "models": models,
        "reward_model": reward,
        "settings": {"best_of": 3, "max_new_tokens": 6},
    }
    played = cast.admin.api("post", "playground/", body).json()
    assert [draft["text"] for draft in played["columns"][0]["drafts"]] == ["aaa a", "az z", "zzz zz"]
    page = cast.admin.post(
        "playground/",
        prompt="<b>Q",
        models="far near",
        **{"set-best_of": 3, "set-max_new_tokens": 6},
        reward_model=reward,
    )
    assert ("Send to labelers" in page.text, "<b>Q" in page.text) == (True, False)
    assert (
        "not from this" in cast.admin.api("post", "playground/send/", {"ticket": played["ticket"][1:]}).json()["detail"]
    )
    for _ in range(2):
        assert "first in the labelers" in cast.admin.post("playground/send/", ticket=played["ticket"]).text
    task = cast.one.next()
    assert (task["prompt"][0]["content"], len(task["candidates"]), Task.objects.count()) == ("Question 1", 2, 2)
