import io
import json

import pytest
from django.test.client import MULTIPART_CONTENT

from rankloop.catalog import services as catalog
from rankloop.jobs import services
from rankloop.jobs.models import Job
from tests import tiny
from tests.cast import finish, load
from training.models import Run

SMALL = {"max_new_tokens": 4, "sample_prompts": 2}


@pytest.fixture
def launch(cast, project, tiny_model, tmp_path):
    catalog.add_folder("tiny", tmp_path / tiny_model)
    return lambda method="sft", name="a", **more: cast.admin.api(
        "post", "runs/", {"method": method, "name": name, "model": "tiny", **more}
    )


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"method": "ppo"}, "PPO needs a reward model"),
        ({"method": "ppo", "reward_model": "tiny"}, "tiny is a language model, and a reward model is needed"),
        ({"method": "ppo", "reward_model": "x", "settings": {"ptx_coef": 1}}, "needs pretraining text"),
        ({"method": "ppo", "reward_model": "x", "pretrain_text": 7}, "not the id"),
        ({"method": "grpo"}, "method:"),
        ({"name": "TINY"}, "is taken"),
        ({"name": "../up"}, "A name has"),
        ({"model": "/etc"}, "not a name in the catalog"),
        ({"settings": {"epochs": 0}}, "epochs must be"),
    ],
)
def test_what_cannot_work_is_refused_and_leaves_nothing(launch, project, request_, message):
    load(project, tiny.records())
    response = launch(**request_)
    assert (response.status_code, message in response.json()["detail"]) == (400, True), response.json()
    assert not Job.objects.exists()
    assert not project.snapshots.exists()


def test_a_project_without_the_data_names_the_remedy(launch):
    assert "no demonstrations; write or import" in launch("sft").json()["detail"]
    assert "no rankings; rank some" in launch("rm").json()["detail"]


def test_asking_again_goes_on_with_a_run_and_a_failed_run_frees_its_name(launch, project):
    load(project, tiny.records())
    first = launch().json()
    services.cancel(Job.objects.get(pk=first["job"]))
    assert launch(settings={"epochs": 2}).status_code == 400
    assert launch().json() == first
    Job.objects.filter(pk=first["job"]).update(state="failed")
    assert launch(settings={"epochs": 2}).json()["settings"]["epochs"] == 2
    assert Run.objects.count() == 1


def test_all_three_share_a_snapshot_and_wait_for_each_other(cast, launch, project):
    load(project, tiny.records())
    cast.admin.post("runs/new/all/", name="x", model="tiny", preset="quick")
    sft, reward, ppo = Run.objects.order_by("id")
    assert (reward.model, ppo.model, ppo.reward_model) == ("x-sft", "x-sft", "x-rm")
    assert set(ppo.job.after.all()) == {sft.snapshot.job, sft.job, reward.job}
    assert list(services.ready()) == [project.snapshots.get().job]


@pytest.mark.django_db(transaction=True)
def test_the_three_runs_through_the_api(cast, launch, project):
    load(project, tiny.records())
    file = {"file": io.BytesIO("the quick brown fox ".encode("utf-16") * 50)}
    text = cast.admin.api("post", "pretraining-texts/", file, content_type=MULTIPART_CONTENT).json()["id"]
    launch("sft", "s", settings=SMALL)
    launch("rm", "r", model="s")
    ppo = launch("ppo", "p", model="s", reward_model="r", pretrain_text=text, settings=SMALL | {"episodes": 16}).json()
    finish(project.snapshots.first().job)
    load(project, [{"prompt": "Too late", "split": "train", "demonstrations": ["d"]}])
    finish(Job.objects.get(pk=ppo["job"]))

    sft = Run.objects.get(method="sft")
    assert sft.counts["train"] == 9
    done = cast.researcher.api("get", f"runs/{ppo['id']}/").json()
    assert (done["state"], done["steps"], done["prompts_seen"]) == ("succeeded", 2, 16)
    assert "ptx_grad_norm" in done["metrics"]
    lineage = json.loads((Run.objects.get(method="ppo").checkpoint.path / "rankloop.json").read_text())
    assert (lineage["model"], lineage["reward_model"], lineage["snapshot"]) == ("s", "r", done["snapshot"])
    assert "Step 2" in cast.researcher.api("get", f"jobs/{ppo['job']}/").json()["log"]
    page = cast.admin.get(f"runs/{ppo['id']}/")
    assert {"Reward", "KL", "Pretraining loss"} <= {chart["title"] for chart in page.context["charts"]}
    assert len(page.context["samples"]) == 2
    assert [name for name, _ in cast.admin.get("generate/").context["form"].fields["models"].choices][:3] == [
        "p",
        "s",
        "tiny",
    ]


def test_only_an_admin_cancels_a_run(cast, launch, project):
    load(project, tiny.records())
    cancel = f"jobs/{launch().json()['job']}/cancel/"
    assert cast.researcher.api("post", cancel).status_code == cast.researcher.post(cancel).status_code == 403
    assert cast.admin.api("post", cancel).json()["state"] == "cancelled"
