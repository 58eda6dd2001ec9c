import io
import re
from pathlib import Path

import pytest

from labeling.models import Task
from rankloop.catalog import services as catalog
from rankloop.errors import Refused
from rankloop.jobs import services as jobs
from rankloop.jobs.attempt import Attempt
from tests import tiny
from tests.cast import finish, load
from training import launching, rounds, texts
from training.models import Run

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.once_on_postgresql]
SETTINGS = "max_steps=2 max_new_tokens=6 batch_size=4 validations=1 learning_rate=0.01 generate.limit=3"


def test_a_round_resumes_at_the_step_that_failed_and_the_home_page_follows_it(
    cast, project, tiny_model, tmp_path, monkeypatch
):
    def standing():
        return cast.admin.api("get", "rounds/").json()["next"], cast.admin.get("rounds/").text

    assert standing()[0] == "label"
    load(project, [*tiny.records(), {"prompt": "Held out", "split": "test"}])
    catalog.add_folder("base", tmp_path / tiny_model)
    texts.store(project, "t.txt", io.BytesIO(b"the quick brown fox\n" * 200))
    assert "Start a round" in standing()[1]
    assert "No step has" in cast.admin.post("rounds/new/", model="base", preset="quick", settings="sft.kl_coef=1").text
    cast.admin.post("rounds/new/", model="base", preset="quick", settings=SETTINGS)
    assert "under way" in cast.admin.api("post", "rounds/", {}).json()["detail"]
    steps, supervise = rounds.steps(own := rounds.latest(project)), Attempt.supervise
    assert [job.kind for job in steps] == ["snapshot", *["train"] * 4, "evaluate", "generate"]

    def full_disk(attempt, *arguments):
        if attempt.job == own.policy.job:
            raise OSError("No space left on device")
        return supervise(attempt, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Attempt, "supervise", full_disk)
        finish(steps[-1])
    jobs.recover()
    assert (standing()[0], "No space left" in standing()[1]) == ("resume", True)
    cast.admin.post(f"rounds/{own.pk}/resume/")
    assert finish(steps[-1]).error == ""
    assert [(job.state, job.attempt) for job in rounds.steps(own)] == [("succeeded", n) for n in (1, 1, 1, 1, 2, 1, 1)]
    assert "Start a study" in standing()[1]

    _, reward, guard, policy = Run.objects.order_by("id")
    assert guard.options == reward.options | {"seed": 1, "resample": True}
    assert policy.result["metrics"]["validation_guard_reward"] != policy.result["metrics"]["validation_reward"]
    measured = {x["model"]: x["figures"] for x in rounds.steps(own)[-2].result["models"]}
    assert list(measured) == ["base", "alpha-round-1-sft", policy.name]
    assert all({"prompts.kl", "prompts.reward", "text.perplexity"} <= x.keys() for x in measured.values())
    assert set(Task.objects.last().prompt.candidates.values_list("model", flat=True)) >= {"base", policy.name}
    page = cast.admin.get(f"runs/{policy.pk}/").text
    assert all(
        x in page for x in ("Rewards by KL", f"runs/{guard.pk}/", "labeler=script", f"snapshots/{policy.snapshot_id}/")
    )
    assert "script<" not in cast.researcher.get(f"runs/{policy.pk}/").text.partition("<main")[2]
    assert f"base alpha-round-1-sft {policy.name}" in cast.admin.get("evaluations/", run=policy.pk).text

    sent = [cast.admin.api("post", f"runs/{policy.pk}/send/").json()["tasks"] for _ in range(2)]
    assert (sent[0] > 0, sent[1], len(cast.one.next()["candidates"])) == (True, 0, 2)
    assert rounds.start(project, rounds.Request(), None).old == policy.name


def test_a_guard_must_be_another_reward_model(project, tiny_model, reward):
    load(project, tiny.records())
    for method, guard in (("ppo", reward), ("dpo", "auto"), ("ppo", tiny_model)):
        with pytest.raises(Refused, match=r"guard|a reward model is needed"):
            launching.launch(project, launching.Request(method, "n", tiny_model, reward, guard=guard), None)
    run = launching.launch(project, launching.Request("rloo", "n", tiny_model, reward, guard="auto"), None)
    assert (run.guard, run.options["validations"], Run.objects.get(method="rm").job in run.job.after.all()) == (
        "n-guard",
        8,
        True,
    )


def test_the_form_forecasts_each_run_and_stores_nothing(project, cast, tiny_model):
    catalog.add_folder("base", Path(tiny_model))
    form = {"model": "base", "preset": "quick"}
    assert "has no demonstrations or rankings" in cast.admin.post("rounds/new/forecast/", **form).text
    load(project, tiny.records())
    page = cast.admin.post("rounds/new/forecast/", **form, settings="ppo.episodes=56").text
    assert re.findall("<tr><td>(.*?)</td>", page) == ["SFT", "Reward model", "Guard", "PPO-ptx"]
    assert "prompts</td><td>7</td>" in page
    assert not Run.objects.exists()
