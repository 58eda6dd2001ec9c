"""A simulated labeler, and a project that it has labelled through the API.

Prompts are the openings of film reviews (Pang and Lee 2005). The labeler is a sentiment classifier that prefers the
more positive review; training sees it only through its rankings.
"""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from common import Rankloop, write_lines
from training_common import GPT2, Stages, say, train
from transformers import AutoModelForSequenceClassification, AutoTokenizer

CLASSIFIER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
OPENING_WORDS = 3
NEW_TOKENS = 48  # more than nine in ten of the reviews end within this many
PROJECT = "reviews"
DEMONSTRATIONS, TASKS = 500, 1500


class Labeler:
    def __init__(self) -> None:
        self.words = AutoTokenizer.from_pretrained(CLASSIFIER)
        self.model = AutoModelForSequenceClassification.from_pretrained(CLASSIFIER).eval()

    @torch.no_grad()
    def scores(self, answers: Sequence[tuple[str, str]]) -> torch.Tensor:
        """For each opening and continuation, the log-odds that the review is positive."""
        texts = [f"{opening} {rest}" for opening, rest in answers]
        order, found = sorted(range(len(texts)), key=lambda i: len(texts[i])), torch.empty(len(texts))
        for rows in torch.tensor(order).split(32):
            logits = self.model(**self.words([texts[i] for i in rows], padding=True, return_tensors="pt")).logits
            found[rows] = logits[:, 1] - logits[:, 0]
        return found


def reviews(folder: Path) -> list[tuple[str, str]]:
    """Opening and rest, shuffled, each opening once."""
    lines = [line.split() for path in sorted(folder.glob("*.[np]*")) for line in path.read_text("cp1252").split("\n")]
    random.Random(0).shuffle(lines)
    cut = ((" ".join(words[:OPENING_WORDS]), " ".join(words[OPENING_WORDS:])) for words in lines if len(words) > 8)
    return list(dict(cut).items())


def _start(ours: Rankloop, data: Path) -> Any:
    """Import the reviews, and teach distilgpt2 to go on from an opening and to stop. Half the examples are negative."""
    rows = [
        {"prompt": opening, "demonstrations": [rest] * (i < DEMONSTRATIONS)}
        for i, (opening, rest) in enumerate(reviews(data))
    ]
    ours.run("import", PROJECT, write_lines(ours.home.with_suffix(".jsonl"), rows))
    return train(ours, "sft", PROJECT, GPT2, "sft", validations=0)


def _label(ours: Rankloop, labeler: Labeler) -> None:
    settings = (f"--set={each}" for each in (f"limit={TASKS}", f"max_new_tokens={NEW_TOKENS}", "temperature=1"))
    ours.run("generate", PROJECT, "--model", "sft", *settings)
    say(f"{TASKS} tasks generated")
    with ours.serve():
        client = ours.api("classifier")
        while task := client.json("POST", f"/api/v1/projects/{PROJECT}/next/"):
            scores = labeler.scores([(task["prompt"][-1]["content"], each["text"]) for each in task["candidates"]])
            ranks = {c["id"]: 1 + int((scores > own).sum()) for c, own in zip(task["candidates"], scores, strict=True)}
            client.json("POST", f"/api/v1/assignments/{task['assignment']}/ranking/", {"ranks": ranks})
    say("and ranked")


def prepare(ours: Rankloop, stages: Stages, data: Path) -> dict[str, Any]:
    """Up to the reward model. Returns the runs by name."""
    sft = stages("sft", lambda: _start(ours, data))
    stages("labels", lambda: _label(ours, Labeler()))
    return {"sft": sft, "rm": stages("rm", lambda: train(ours, "rm", PROJECT, "sft", "rm", validations=1))}


def improve(ours: Rankloop, method: str, model: str, name: str, *more: Any, **settings: Any) -> dict[str, Any]:
    """A run against the reward model, with its validations as the API gives them."""
    run = train(
        ours, method, PROJECT, model, name, "--reward-model", "rm", *more, max_new_tokens=NEW_TOKENS, **settings
    )
    with ours.serve():
        points = ours.api("reader", "researcher").json("GET", f"/api/v1/projects/{PROJECT}/runs/{run['id']}/")["points"]
    return run | {"validations": [point for point in points if point["samples"]]}
