import io
import json
import zipfile
from functools import cache
from pathlib import Path

import pytest
from django.test.client import MULTIPART_CONTENT

from rankloop.catalog import services as catalog
from rankloop.jobs import services
from rankloop.jobs.models import Job
from rankloop.ml.loading import Source
from retrieval import building, corpora
from tests import tiny
from tests.cast import finish, load
from training import forecast
from training.algorithms.config import METHODS
from training.algorithms.cost import Machine
from training.launching import PRESETS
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
        ({"method": "rloo"}, "RLOO needs a reward model"),
        ({"method": "rm", "settings": {"held_out_labelers": "nobody"}}, "no labeler 'nobody'"),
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


def test_a_failed_run_with_a_saved_state_goes_on_also_in_more_processes(launch, project):
    load(project, tiny.records())
    job = Job.objects.get(pk=launch().json()["job"])
    Job.objects.filter(pk=job.pk).update(state="failed", attempt=1)
    job.attempt_folder(1).mkdir(parents=True)
    (job.attempt_folder(1) / "resume.safetensors").write_text("state")
    again = launch(settings={"processes": 2}).json()
    assert (again["job"], again["state"], Run.objects.get().options["processes"]) == (job.pk, "queued", 2)


def test_all_three_share_a_snapshot_and_wait_for_each_other(cast, launch, project):
    load(project, tiny.records())
    cast.admin.post("runs/new/all/", name="x", model="tiny", preset="quick")
    sft, reward, ppo = Run.objects.order_by("id")
    assert (reward.model, ppo.model, ppo.reward_model) == ("x-sft", "x-sft", "x-rm")
    assert set(ppo.job.after.all()) == {sft.snapshot.job, sft.job, reward.job}
    assert list(services.ready()) == [project.snapshots.get().job]


@pytest.mark.django_db(transaction=True)
@pytest.mark.once_on_postgresql
def test_the_three_runs_through_the_api(cast, launch, project, tiny_model, tmp_path):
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
    assert [each["name"] for each in lineage["ancestors"]] == ["s", "r"]
    assert "Step 2" in cast.researcher.api("get", f"jobs/{ppo['job']}/").json()["log"]
    archive = zipfile.ZipFile(io.BytesIO(cast.admin.api("get", f"runs/{ppo['id']}/checkpoint/").getvalue()))
    archive.extractall(tmp_path)
    assert Source(str(tmp_path / "p")).policy()
    assert f"| `r` | rm | `s` |  | `{done['snapshot']}` |" in archive.read("p/README.md").decode()
    assert not [name for name in archive.namelist() if tiny_model.encode() in archive.read(name)]
    reward = cast.researcher.get(f"runs/{Run.objects.get(method='rm').pk}/").content.decode()
    assert all(words in reward for words in ("95%: ", "Floor: the longer wins", "Calibration error"))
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


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("preset", PRESETS)
def test_each_preset_of_each_method_can_be_launched(launch, project, method, preset, tiny_encoder, tiny_t5):
    load(project, tiny.records())
    given = {"reward_model": launch("rm", "r").json()["name"] * (METHODS[method].reward_model == "required")}
    if METHODS[method].takes_corpus:
        building.start(corpora.create("c", project.slug), [], {})
        given |= {
            "corpus": "c",
            "model": catalog.add_folder("m", Path(tiny_t5 if method == "rag" else tiny_encoder)).name,
        }
    settings = launch(method, preset=preset, **given).json()["settings"]
    assert METHODS[method].preset(preset).items() <= settings.items()


def test_held_out_labelers_are_named_as_the_snapshot_names_them(launch, project):
    load(project, tiny.records())
    assert (
        launch("rm", settings={"held_out_labelers": ["script"]}).json()["settings"]["held_out_labelers"] == "labeler-1"
    )


def test_the_forecast_follows_the_data_and_the_settings(cast, launch, project, monkeypatch, settings):
    def ask(method="sft", **given):
        return cast.admin.api("post", "forecast/", {"method": method, "name": "a", "model": "tiny", "settings": given})

    settings.REDIS_URL = ""
    load(project, tiny.records())
    one, ten = ask().json(), ask(epochs=10, batch_size=2).json()
    assert (one["train"], one["validation"], one["steps"], ten["steps"]) == (9, 3, 2, 50)
    assert one["machine"]["peak"] > 0
    assert not Job.objects.exists()
    monkeypatch.setattr(forecast, "_this_machine", lambda *_: Machine("cpu", "fp32", 2**40, 1024, peak=1e4))
    assert ask(epochs=10).json()["seconds"] == pytest.approx(10 * ask().json()["seconds"], rel=0.01)
    assert ask(lora_rank=1).json()["memory"] < ask().json()["memory"] < ask("dpo").json()["memory"]
    monkeypatch.setattr(forecast, "_this_machine", lambda *_: Machine("cpu", "fp32", 2**28, 1024, peak=1e4))
    assert "the device has 0.2; set lora_rank" in launch().json()["detail"]
    page = cast.admin.post("runs/new/all/forecast/", name="x", model="tiny", preset="quick")
    assert "the device has 0.2" in page.content.decode()


def test_a_speed_measured_beside_a_job_does_not_outlast_it(cast, project, launch, monkeypatch, settings):
    def peak():
        asked = {"method": "sft", "name": "a", "model": "tiny"}
        return cast.admin.api("post", "forecast/", asked).json()["machine"]["peak"]

    settings.REDIS_URL, speeds = "", iter([1e4, 5e4])
    load(project, tiny.records())
    measure = cache(lambda *_: Machine("cpu", "fp32", 2**40, 1024, next(speeds)))
    monkeypatch.setattr(forecast, "_this_machine", measure)
    job = Job.objects.create(kind="generate", state="running")
    assert [peak(), peak()] == [1e4, 1e4]
    job.delete()
    assert [peak(), peak()] == [5e4, 5e4]


def test_a_clone_is_the_same_run_under_a_new_name(cast, launch, project):
    load(project, tiny.records())
    first = launch("rm", preset="quick", settings={"learn_ties": True, "precision": "fp32"}).json()
    context = cast.admin.get("runs/new/rm/", clone=first["id"]).context
    filled = {field.html_name: field.value() or "" for form in (context["form"], context["options"]) for field in form}
    cast.admin.post("runs/new/rm/", **filled | {"snapshot": ""})
    old, new = Run.objects.order_by("id")
    assert (new.options, new.model, new.name) == (old.options, "tiny", "alpha-rm-1")
    assert filled["snapshot"] == old.snapshot.name


def test_runs_are_overlaid_with_what_differs_between_them(cast, launch, project):
    load(project, tiny.records())
    ids = [launch(name=name, settings={"epochs": len(name)}).json()["id"] for name in ("a", "bb")]
    for step, run in enumerate(Run.objects.order_by("id"), 1):
        run.points.create(step=step, values={"train_loss": step / 2})
    context = cast.researcher.get("runs/compare/", run=ids).context
    series = {each["label"]: each["values"] for each in context["charts"][0]["data"]["series"]}
    assert series == {"a, training": [0.5, None], "bb, training": [None, 1]}
    assert context["rows"] == {"snapshot": ["v1", "v2"], "epochs": [1, 2]}
    assert cast.researcher.get("runs/compare/", run=[ids[0], "x", "9" * 30]).status_code == 302


@pytest.mark.django_db(transaction=True)
@pytest.mark.once
def test_a_run_that_diverges_says_why_and_keeps_a_usable_checkpoint(cast, launch, project):
    load(project, tiny.records())
    settings = SMALL | {"epochs": 50, "learning_rate": 0.01, "warmup": 1, "validations": 50, "max_kl": 1}
    run = launch("dpo", "wild", settings=settings).json()
    job = finish(Job.objects.get(pk=run["job"]))
    assert job.state == "failed"
    assert "the KL ran away" in job.error
    assert "are kept as wild" in job.error
    assert not list(job.folder.glob("attempt-*"))
    page = cast.admin.get(f"runs/{run['id']}/")
    assert page.context["run"].result["metrics"]["validation_kl"] <= 1
    assert b"Resume" not in page.content
    assert "wild" in cast.admin.get("runs/new/dpo/").context["form"].models
    assert Source(str(Run.objects.get().checkpoint.path)).policy()
