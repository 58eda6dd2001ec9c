import io
import json
import math

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from rankloop.jobs import services as jobs
from retrieval import building, corpora
from tests import tiny
from tests.cast import finish, load
from training import evaluations

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.once]


def lines(*rows):
    return "rows.jsonl", io.BytesIO("\n".join(map(json.dumps, rows)).encode())


def figures(job):
    assert finish(job).error == ""
    return {each["model"]: each["figures"] for each in job.result["models"]}


def test_each_task_with_its_figures_and_closed_book_beside(cast, project, remote):
    def say(asked):
        if "claim" in asked:
            return "Yes, it is." if "red" in asked.rpartition("?")[2] else "Unknown" if "unknown" in asked else "No"
        return (
            "What is the fox?"
            if "Write a question" in asked
            else "Red"
            if "[1] The fox is red" in asked
            else "Dark blue"
        )

    corpus = corpora.create("c", project.slug)
    building.start(corpus, [("a.txt", io.BytesIO(b"The fox is red."))], building.check(building.Change(), None))
    asked = {"question": "What is the fox?", "answers": ["red", "blue"]}
    claims = [
        {"claim": "It is red.", "label": "SUPPORTS"},
        {"claim": "It flies.", "label": "Refutes"},
        {"claim": "It is old.", "label": "NOT ENOUGH INFO"},
    ]
    files = {"qa": lines(asked), "abstractive": lines(asked), "questions": lines(asked), "facts": lines(*claims)}
    found = figures(
        job := evaluations.start(project, evaluations.Request([remote("m", say)], corpus=corpus, files=files), None)
    )
    assert [found[x][f"qa.{name}"] for x in ("cite:m", "plain:m") for name in ("exact_match", "f1")] == [1, 1, 0, 2 / 3]
    wanted = {"abstractive.rouge_l": 1, "questions.q_bleu_1": 1, "facts.accuracy_3": 2 / 3, "facts.accuracy_2": 1}
    assert {name: found["cite:m"][name] for name in wanted} == pytest.approx(wanted)
    assert "Fact verification" in cast.researcher.get(f"evaluations/{job.pk}/").text
    bad = evaluations.start(
        project, evaluations.Request(["m"], files={"facts": lines({"claim": "x", "label": "maybe"})}), None
    )
    assert "not 'maybe'" in finish(bad).error


def test_reward_kl_and_perplexity_and_a_resumed_job_keeps_what_it_had(
    project, tiny_model, reward, tmp_path, remote, monkeypatch
):
    load(project, [{"prompt": f"Question {i}", "split": "test"} for i in range(20)])
    other, text = tiny.model(tmp_path, initializer_range=0.3), "the quick brown fox. " * 6
    settings, files = {"max_new_tokens": 6, "precision": "fp32"}, {"text": ("t.txt", io.BytesIO(text.encode()))}
    answers = iter([None])
    request = evaluations.Request(
        [tiny_model, other, remote("far", lambda _: next(answers, "aaa a") or [1])],
        reward,
        files=files,
        settings=settings,
    )
    job = finish(evaluations.start(project, request, None))
    assert (job.state, len(job.result["models"])) == ("failed", 2)
    jobs.resume(job)
    found = figures(job)
    assert (found[tiny_model]["prompts.kl"], found[other]["prompts.kl"] > 1, "prompts.kl" in found["far"]) == (
        0,
        True,
        False,
    )
    assert found["far"]["prompts.reward"] > found[other]["prompts.reward"]
    ids = torch.tensor([AutoTokenizer.from_pretrained(other).encode(text)])
    loss = AutoModelForCausalLM.from_pretrained(other)(ids, labels=ids).loss.item()
    assert found[other]["text.perplexity"] == pytest.approx(math.exp(loss), rel=1e-3)


def test_a_reward_model_on_rewardbenchs_layouts(cast, project, reward):
    rows = [
        {"prompt": "Question 1", "chosen": "aaa a", "rejected": "zzz zz", "subset": "easy", "id": 1},
        {"prompt": "Question 2", "chosen": ["az z"], "rejected": ["zzz zz", "aaa a"], "subset": "hard"},
        {"prompt": "Only a prompt"},
    ]
    job = finish(
        evaluations.start(project, evaluations.Request(reward_model=reward, files={"preferences": lines(*rows)}), None)
    )
    own = job.result["preferences"]
    found = {name: (row["accuracy"], row["all_right"]) for name, row in own["subsets"].items()}
    assert (found, own["unusable"]) == ({"all": (2 / 3, 0.5), "easy": (1, 1), "hard": (0.5, 0)}, 1)
    assert "hard" in cast.researcher.get(f"evaluations/{job.pk}/").text
