import gzip
import json
import random

import pytest

from labeling import figures
from labeling.models import Labeler
from labeling.quality import quality
from rankloop.jobs.models import Job
from tests.cast import finish, load, tasks

RANKS = {1: [1, 2], 2: [2, 1], 0: [1, 1], "A": [1, 2], "B": [2, 1], "N": [1, 1]}


def flagged(project):
    return {row["name"]: row["flags"] for row in quality(project)["labelers"] if row["flags"]}


def test_the_pandalm_values(cast, project, public_data):
    rows = [
        {
            "prompt": f"{row['idx']} {row['instruction']}",
            "responses": [row["response1"], row["response2"]],
            "rankings": [{"labeler": str(n), "ranks": RANKS[row[f"annotator{n}"]]} for n in (1, 2, 3)],
        }
        for row in json.loads((public_data / "pandalm" / "testset-v1.json").read_text())
    ]
    load(project, rows)
    found = quality(project)
    alpha = found["overall"]["alpha"]
    assert alpha["low"] < alpha["value"] == pytest.approx(0.8642, abs=5e-5)
    assert 0.02 < alpha["high"] - alpha["low"] < 0.07
    kappas = {"-".join(row["labelers"]): row["kappa"] for row in found["kappas"]}
    assert kappas == pytest.approx({"1-2": 0.852, "1-3": 0.879, "2-3": 0.862}, abs=5e-4)
    assert flagged(project) == {}


@pytest.mark.parametrize("dimension", ["quality_overall", "correctness_topical"])
def test_planted_labelers_are_singled_out_among_the_crowdrag_votes(project, public_data, dimension):
    chance = random.Random(0)
    rows = []
    with gzip.open(public_data / "crowdrag" / "ratings.jsonl.gz") as lines:
        for row in map(json.loads, lines):
            votes = dict(zip(row["worker"], row[f"{dimension}_vote"], strict=True))
            if chance.random() < 0.3:
                votes["random"] = chance.choice("AB" if dimension == "quality_overall" else "ABN")
            if chance.random() < 0.3:
                votes["always-first"] = "A"
            rankings = [{"labeler": name, "ranks": RANKS[vote]} for name, vote in votes.items()]
            rows.append(
                {"prompt": row["query_id"], "responses": [row["response_a"], row["response_b"]], "rankings": rankings}
            )
    load(project, rows)
    found = flagged(project)
    assert found.pop("random") == ["disagrees with others"]
    assert "favours the first shown" in found.pop("always-first")
    assert len(found) <= 8, found  # of 420 real workers


def test_two_labelers_figures_by_hand(project):
    load(project, tasks(1, rankings=[{"labeler": "a", "ranks": [1, 2, 3, 4]}, {"labeler": "b", "ranks": [2, 1, 3, 3]}]))
    found = quality(project)
    assert found["overall"]["agreement"]["value"] == pytest.approx(4 / 6)
    for row in found["labelers"]:
        assert row["tau"]["value"] == pytest.approx((4 - 1) / (6 * 5) ** 0.5)  # tau-b
        assert row["alpha"]["value"] == pytest.approx(found["overall"]["alpha"]["value"])


def test_position_is_where_a_response_was_shown_and_length_and_haste_are_flagged(project):
    def ranking(i, name, ranks, seconds=30):
        return {"labeler": name, "ranks": ranks, "shown": [i % 2, 1 - i % 2], "seconds": seconds}

    def row(i):
        fair = [1, 2] if i % 4 < 2 else [2, 1]
        rankings = [ranking(i, f"fair{n}", fair) for n in range(6)]
        rankings += [
            ranking(i, "hasty", fair, 1),
            ranking(i, "last", [2 - i % 2, 1 + i % 2]),
            ranking(i, "long", [2, 1]),
        ]
        return {"prompt": str(i), "responses": ["short", "much longer"], "rankings": rankings}

    load(project, [row(i) for i in range(80)])
    assert flagged(project) == {
        "hasty": ["faster than reading"],
        "last": ["disagrees with others", "favours the last shown"],
        "long": ["disagrees with others", "favours long responses"],
    }
    Labeler.objects.filter(name__in=["last", "long"]).update(excluded=True)
    assert quality(project)["overall"]["agreement"]["value"] == 1


def test_intervals_resample_prompts_and_not_pairs(project):
    up, down = list(range(1, 10)), list(range(9, 0, -1))
    rows = tasks(20, 9)
    for i, row in enumerate(rows):
        row["rankings"] = [{"labeler": "a", "ranks": up}, {"labeler": "b", "ranks": up if i % 2 else down}]
    load(project, rows)
    assert quality(project)["overall"]["agreement"]["error"] == pytest.approx(0.5 / 20**0.5, rel=0.15)


@pytest.mark.django_db(transaction=True)
def test_a_large_projects_figures_come_from_one_job(cast, project):
    load(project, tasks(figures.KINDS["quality"][1] + 1, 2, rankings=[{"labeler": "somebody", "ranks": [1, 2]}]))
    assert all("are being computed" in cast.researcher.get("quality/").text for _ in range(2))
    finish(Job.objects.get())
    page = cast.researcher.get("quality/").text
    assert ("somebody" in page, "being computed" in page, Job.objects.count()) == (True, False, 1)
    assert figures.get(project, "quality").data == quality(project)
