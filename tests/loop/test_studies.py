import re

from labeling import judging, projects, snapshots, standings, studies
from labeling.exporting.records import frozen
from labeling.models import Study
from rankloop.jobs.models import Job
from retrieval.generators.judging import verdict
from tests.cast import exported, finish, import_file, load, tasks


def judge(person, a, b, factual, specific, **more):
    """Each pair is for the answers that end in A and in B."""
    task = person.next()
    ends = [candidate["text"][-1] == "B" for candidate in task["candidates"]]
    ratings = {
        c["id"]: {"factuality": factual[i], "specificity": specific[i]}
        for c, i in zip(task["candidates"], ends, strict=True)
    }
    assert person.submit(task, {"A": a, "B": b}, ratings=ratings, **more).status_code == 201
    return task


def test_a_study_is_blind_comes_first_and_never_enters_training(cast, project, remote):
    load(project, [*tasks(3, split="train"), *({"prompt": f"Test {i}", "split": "test"} for i in range(4))])
    remote("zeta-new", lambda asked: "Same" if "3" in asked else "It is A")
    remote("old", lambda asked: "Same" if "3" in asked else "It is B")
    assert cast.researcher.post("studies/", a="zeta-new", b="old").status_code == 403
    page = cast.admin.post("studies/", **{"a": "zeta-new", "b": "old", "set-labelers": 2})
    assert finish(Study.objects.get().job).error == ""

    sent = cast.one.script("next", next={"kind": "rank"})
    assert (sent.json()["task"]["asks"], re.search("zeta|old", sent.text)) == ("study", None)
    assert "“Factuality” needs an answer" in cast.one.submit(cast.one.next()).json()["detail"]
    for person in (cast.one, cast.two):
        judge(person, 1, 2, (5, 2), (4, 4))
        judge(person, 1, 1, (1, 1), (1, 3), all_bad=True)
    judge(cast.one, 1, 2, (5, 2), (4, 4))
    assert cast.one.rank()["prompt"][0]["content"] == "Question 0"
    assert studies.result(Study.objects.get())["judgments_queued"] == 1
    judge(cast.two, 2, 1, (5, 2), (4, 4))

    [result] = cast.researcher.api("get", "studies/").json()["results"]
    assert [result[name] for name in ("prompts", "identical", "judgments")] == [3, 1, 6]
    assert (round(result["win_rate"]["value"], 3), result["judgments_needed"] > 0) == (0.667, True)
    assert {name: [round(3 * x) for x in own.values()] for name, own in result["criteria"].items()} == {
        "overall": [1, 0, 0, 1, 1],
        "factuality": [2, 0, 0, 1, 0],
        "specificity": [0, 1, 2, 0, 0],
    }
    assert "Too early to tell" in cast.researcher.browser.get(page.redirect_chain[-1][0]).text
    assert [row["model"] for row in standings.standings(project)["models"]] == ["zeta-new", "old"]
    assert "zeta-new" in cast.researcher.get("leaderboard/").text

    assert {row["split"] for row in exported(project, "pairs")} == {"train"}
    finish((snapshot := snapshots.take(project)).job)
    snapshot.refresh_from_db()
    assert snapshot.card["left_out"]["labels"] == {"study": 6}
    import_file(other := projects.create("Other"), exported(project, everything=True))
    assert {row["split"] for row in exported(other, "pairs")} == {"train"}


def test_a_closed_study_leaves_the_queue_and_one_needs_test_prompts(cast, project, remote):
    body = {"a": remote("a", lambda _: "A"), "b": remote("b", lambda _: "B"), "settings": {"criteria": False}}
    assert "test split has no prompts" in cast.admin.api("post", "studies/", body).json()["detail"]
    load(project, [{"prompt": f"Test {i}", "split": "test"} for i in range(2)])
    made = cast.admin.api("post", "studies/", body).json()
    finish(Job.objects.get(pk=made["job"]))
    assert cast.one.rank()["questions"] == []
    assert cast.admin.api("delete", f"studies/{made['id']}/").status_code == 204
    assert (cast.one.next(), cast.admin.api("get", f"studies/{made['id']}/").json()["judgments"]) == (None, 1)


def test_verdicts_are_read_from_what_models_really_say():
    said = [
        "A",
        " B.",
        "**A**",
        "Response B is better",
        "A is better",
        "Tie",
        "It's a tie.",
        "A good answer",
        "Both",
        "",
    ]
    assert list(map(verdict, said)) == ["A", "B", "A", "B", "A", "TIE", "TIE", None, None, None]


def test_a_judge_sees_both_orders_and_its_labels_stay_apart_unless_asked_for(cast, project, remote):
    load(project, tasks(3, 3, split="train"))
    cast.one.rank()
    cast.one.rank({"A": 3, "B": 1, "C": 2})
    alphabetical = remote("fair", lambda asked: "AB"[(texts := re.findall(r"Answer ([ABC])\n", asked))[0] > texts[1]])
    results = [
        finish(judging.start(project, name, {}, None)) for name in (alphabetical, remote("first", lambda _: "A"))
    ]
    assert [(job.result["rankings"], job.result["same_in_both_orders"]) for job in results] == [(3, 9), (3, 0)]
    assert (
        "did not answer A, B or tie" in finish(judging.start(project, remote("mute", lambda _: "Hm"), {}, None)).error
    )
    assert finish(judging.start(project, alphabetical, {}, None)).result == {
        "rankings": 0,
        "too_long": 0,
        "unreadable": 0,
    }

    fair, first = cast.researcher.api("get", "leaderboard/").json()["data"]["judges"]
    assert (fair["judge"], fair["agreement"]["value"], first["ordered"], first["agreement"]) == (
        "model:fair",
        4 / 6,
        0,
        None,
    )
    assert cast.one.next()["prompt"][0]["content"] == "Question 2"
    assert [len(exported(project, "trl", judges=x)) for x in (False, True)] == [6, 15]
    marked = {(row["labeler"], row["status"]) for row in exported(project, "pairs", judges=True)}
    assert marked == {("labeler-1", "current"), ("model:fair", "judge"), ("model:first", "judge")}
    for judges, count in ((False, 2), (True, 8)):
        finish((snapshot := snapshots.take(project, judges=judges)).job)
        snapshot.refresh_from_db()
        assert sum(len(record.rankings) for record in frozen(snapshot)) == count
    project.prompts.update(report="Unfit")
    assert exported(project, "trl", judges=True) == []
