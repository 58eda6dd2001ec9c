import re
from datetime import timedelta
from urllib.parse import urlsplit

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from labeling import browsing, people, projects
from labeling.models import Project, Ranking
from rankloop.accounts.models import Role
from rankloop.catalog import services as catalog
from rankloop.jobs import services as jobs
from rankloop.jobs.models import Job, Worker
from rankloop.templatetags.display import sentence
from tests.cast import load, tasks
from tests.security.world import model_folder
from training.models import Run

PAGES = "rank/ write/ ask/ history/ prompts/ rankings/ import/ generate/ export/ quality/ review/ jobs/ runs/ people/"
PAGES = [
    "",
    *PAGES.split(),
    "settings/",
    "settings/questions/",
    "settings/webhooks/",
    "settings/erase/",
    "snapshots/",
    "settings/guidelines/",
    "runs/new/all/",
    "runs/new/ppo/",
    "runs/new/dpo/",
    "runs/new/rag/",
    "corpora/",
    "leaderboard/",
    "studies/",
    "evaluations/",
    "playground/",
    "assist/judge/",
    "rounds/",
    "rounds/new/",
]


def test_a_labeler_sees_only_their_own_pages(cast):
    assert [page for page in PAGES if cast.labeler.get(page).status_code == 200] == [
        "rank/",
        "write/",
        "ask/",
        "history/",
    ]


def test_query_counts_do_not_grow_with_the_project(cast, project):
    def grow_and_count(size):
        votes = [{"labeler": f"{name}{size}", "ranks": ranks} for name, ranks in (("a", [1, 2]), ("b", [2, 1]))]
        load(project, [row | {"prompt": f"{size} {row['prompt']}"} for row in tasks(size, 2, rankings=votes)])
        load(project, tasks(size, 2))
        for number in range(size // 2):
            cast.admin.rank()
            people.add_user(f"user{number}", Role.LABELER, project)
        counts = {}
        for page in [*PAGES, f"prompts/{project.prompts.first().pk}/"]:
            with CaptureQueriesContext(connection) as queries:
                assert cast.admin.get(page).status_code == 200
            counts[page] = len(queries)
        return counts

    small = grow_and_count(4)
    assert grow_and_count(40) == small
    assert max(small.values()) <= 25


def test_what_users_typed_stays_text_on_every_page(cast, project):
    typed = '<i id="typed">'
    rankings = [
        {"labeler": typed + str(r), "ranks": r, "comment": typed, "ratings": [{typed: typed}] * 2}
        for r in ([1, 2], [2, 1])
    ]
    row = {"prompt": typed, "user_id": typed, "source": typed, "report": typed, "demonstrations": [typed]}
    load(project, [row | {"responses": [{"text": typed, "model": typed}, "b"], "rankings": rankings}])
    projects.change(project, name=typed, questions=[{"key": typed, "label": typed, "scale": 0, "required": False}])
    projects.set_guidelines(project, typed)
    for page in [*PAGES, f"prompts/{project.prompts.get().pk}/"]:
        assert typed not in cast.admin.get(page, q=typed).text, page


def test_a_site_admin_creates_a_project_and_invites_a_labeler(db, client):
    client.force_login(people.add_user("boss", Role.ADMIN, None))
    form = {"name": "My Study", "k": 3, "labelers_per_task": 2, "preset": "plain"}
    assert client.post("/new-project/", form).url == "/projects/my-study/"
    assert "already exists" in client.post("/new-project/", form).text
    assert Project.objects.values_list("k", "labelers_per_task", "questions").get() == (3, 2, [])
    link = urlsplit(client.post("/projects/my-study/people/", {"role": 1, "places": 1}).context["link"]).path
    guest = Client()
    assert "is taken" in guest.post(link, {"username": "BOSS", "password": "a long enough phrase"}).text
    assert "too short" in guest.post(link, {"username": "guest", "password": "short"}).text
    joined = guest.post(link, {"username": "guest", "password": "a long enough phrase"}, follow=True)
    assert joined.request["PATH_INFO"] == "/projects/my-study/rank/"
    assert (Client().get(link).status_code, guest.get("/new-project/").status_code) == (410, 403)


def test_settings_are_checked_and_saved(cast, project):
    form = cast.admin.get("settings/").context["form"].initial
    assert "less than or equal to 9" in cast.admin.post("settings/", **form | {"k": 10}).text
    assert "more than 100%" in cast.admin.post("settings/", **form | {"test_share": 95}).text
    cast.admin.post("settings/", **form | {"k": 9})
    assert Project.objects.get().k == 9


def test_a_question_keeps_its_key_when_reworded(cast, project):
    rows = [("rating", "Overall", 5), ("helpful", "", 0), ("", "Rating", 0)]
    form = {
        f"form-{i}-{n}": v for i, row in enumerate(rows) for n, v in zip(("key", "label", "scale"), row, strict=True)
    }
    cast.admin.post("settings/questions/", **form, **{"form-TOTAL_FORMS": 3, "form-INITIAL_FORMS": 2})
    assert [(q["key"], q["label"], q["scale"]) for q in Project.objects.get().questions] == [
        rows[0],
        ("rating_", "Rating", 0),
    ]


def test_a_ranking_records_the_version_of_the_guidelines(cast, project):
    load(project, tasks(1))
    for text in ("Be fair.", "Be *kind*.", "Be *kind*."):
        cast.admin.post("settings/guidelines/", text=text)
    cast.one.rank()
    assert (Ranking.objects.get().guidelines_version, "<em>kind</em>" in cast.one.get("rank/").text) == (2, True)


@pytest.mark.parametrize("page", ["prompts/", "rankings/"])
def test_a_search_goes_through_the_project_a_window_at_a_time(cast, project, monkeypatch, page):
    monkeypatch.setattr(browsing, "WINDOW", 7)
    load(project, tasks(30, 2, rankings=[{"ranks": [1, 2]}]))
    found, before = [], ""
    while before is not None:
        text = (response := cast.researcher.get(page, q="QUESTION  1", before=before)).text
        found += re.findall(r"Question (\d+)</a>", text)
        before = response.context["page"].before
    assert found == [*map(str, range(19, 9, -1)), "1"]


def test_prompts_are_filtered(cast, project):
    load(
        project,
        [
            *tasks(1, 2, split="test", rankings=[[1, 2]]),
            {"prompt": "100%", "source": "s", "user_id": "u", "split": "train"},
        ],
    )
    for query, expected in {
        ("q", "%"): "100%",
        ("split", "test"): "question 0",
        ("source", "s"): "100%",
        ("user_id", "u"): "100%",
        ("state", "ranked"): "question 0",
        ("state", "no_candidates"): "100%",
    }.items():
        assert [row.text for row in cast.researcher.get("prompts/", **dict([query])).context["page"].rows] == [expected]


def test_a_job_that_no_worker_can_take_says_so(cast, project):
    def warned(job):
        return ["until a worker runs" in cast.admin.get(page).text for page in ("", "jobs/", f"jobs/{job.pk}/")]

    first = jobs.enqueue("snapshot", "First", project.slug, {})
    second = jobs.enqueue("train", "Second", project.slug, {}, after=[first])
    assert not any(warned(second))
    Job.objects.update(created_at=timezone.now() - timedelta(minutes=1))
    Worker.objects.create(host="other", pid=1, queues=["train"])
    assert all(warned(second))
    Job.objects.filter(pk=first.pk).update(state="running", heartbeat_at=timezone.now())  # as a command does
    assert not any(warned(second))
    Job.objects.update(heartbeat_at=timezone.now() - timedelta(minutes=5))
    assert all(warned(first))
    Worker.objects.update(queues=["default"])
    assert not any(warned(second))


def test_a_message_has_its_names_as_code_and_stays_text():
    assert sentence("No `<b>` & `x") == "No <code>&lt;b&gt;</code> &amp; `x"


def test_all_three_start_from_rankings_alone(cast, project, tmp_path):
    catalog.add_folder("tiny", model_folder(tmp_path / "tiny"))
    early = cast.admin.post("runs/new/all/", name="a", model="tiny", preset="quick", top_ranked=True)
    assert "no demonstrations or rankings; rank some tasks" in early.text
    load(project, tasks(2, 2, split="train", rankings=[[1, 2]]))
    offered = cast.admin.get("runs/new/all/").context["form"].initial
    cast.admin.post("runs/new/all/", name="a", model="tiny", preset="quick", top_ranked=offered["top_ranked"])
    sft, _, ppo = Run.objects.order_by("id")
    assert sft.options["top_ranked"]
    assert cast.admin.get("runs/", job=ppo.job_id).url.endswith(f"/runs/{ppo.pk}/")


def test_another_projects_model_is_offered_and_never_filled_in(cast, project):
    people.add_user(cast.admin.name, Role.ADMIN, projects.create("Beta"))
    for kind in ("policy", "reward"):
        catalog.create(f"beta-{kind}", kind=kind, folder=kind, scope="beta", ready=True)
    for page in ("generate/", "playground/", "assist/", "assist/judge/", "runs/new/ppo/"):
        form = cast.admin.get(page).context["form"]
        assert ("beta-reward" in form.rewards, "beta" in str(form.initial)) == (True, False), page
