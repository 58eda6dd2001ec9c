"""Rankings needed for the same held-out accuracy, with the queue ordered by doubt and in random order.

python benchmarks/active.py rt-polaritydata/ --folder out/

The simulated labeler has ranked every task already; a ranking is used only once its task has been chosen. After each
batch a reward model is trained anew on what has been chosen, and `rankloop assist order`'s rule picks the next.
"""

import argparse
import random
import tempfile
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np
import sentiment
from common import Rankloop, write_lines
from training_common import Stages, say

from rankloop import doubt
from rankloop.ml.learning.loop import Loop
from rankloop.ml.passes import Passes
from rankloop.ml.process import Channel
from rankloop.ml.prompts import group_of
from rankloop.ml.scoring import rewards
from rankloop.ranks import pairs
from training.algorithms.train import prepare

MODEL = "sentence-transformers/all-MiniLM-L6-v2"  # small enough to be trained 25 times
SIZES = (150, 300, 600)


def learn(records: list[Any], seed: int, model: str) -> Any:
    """A function from records to their scores."""
    with tempfile.TemporaryDirectory() as folder:
        snapshot = write_lines(Path(folder, "snapshot.jsonl"), records)
        objective, inputs, options = prepare(
            {"method": "rm", "model": model, "snapshot": snapshot, "options": {"seed": seed, "validations": 0}}
        )
        Loop(objective, options, Channel(lambda _: None), Path(folder), []).run()

    def scores(own: list[Any]) -> list[list[float]]:
        groups = [group_of(inputs.model, x, [each["text"] for each in x["responses"]], 1024) for x in own]
        found = iter(Passes(1024).measure(rewards, objective.scorer.model, groups).tolist())
        return [[next(found) for _ in group.responses] for group in groups]

    return scores


def curves(train: list[Any], held_out: list[Any], seed: int, model: str) -> dict[str, list[float]]:
    def accuracy(scores: Any) -> float:
        judged = zip(held_out, scores(held_out), strict=True)
        return fmean(own[a] > own[b] for x, own in judged for a, b, tie in pairs(x["rankings"][0]["ranks"]) if not tie)

    order = random.Random(seed).sample(range(len(train)), len(train))
    chosen = order[: SIZES[0]]
    scores = learn([train[i] for i in chosen], seed, model)
    found = {"random": [accuracy(scores)]}
    found["doubt"] = found["random"][:]
    for size in SIZES[1:]:
        waiting = sorted(set(order) - set(chosen))
        doubts = dict(zip(waiting, map(doubt.doubt, scores([train[i] for i in waiting])), strict=True))
        chosen = chosen + doubt.choose(waiting, doubts, size - len(chosen), doubt.RANDOM_SHARE, seed)
        found["doubt"].append(accuracy(scores := learn([train[i] for i in chosen], seed, model)))
        found["random"].append(accuracy(learn([train[i] for i in order[:size]], seed, model)))
    say(f"Seed {seed}: {found}")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("reviews", type=Path)
    parser.add_argument("--folder", type=Path, required=True, help="for the install; learning.py's stages are reused")
    parser.add_argument("--model", default=MODEL)
    given = parser.parse_args()
    ours, stages = Rankloop(given.folder / "home"), Stages(given.folder)
    sentiment.prepare(ours, stages, given.reviews)
    ranked = [record for record in ours.run("export", sentiment.PROJECT)[0] if record["rankings"]]
    train, held_out = ([x for x in ranked if (x["split"] == "train") == wanted] for wanted in (True, False))
    runs = [stages(f"active-{seed}", lambda s=seed: curves(train, held_out, s, given.model)) for seed in range(5)]
    print(f"{len(train)} tasks to choose from, {len(held_out)} held out")
    means = {name: np.mean([run[name] for run in runs], 0) for name in ("random", "doubt")}
    for i, size in enumerate(SIZES):
        gains = [run["doubt"][i] - run["random"][i] for run in runs]
        margin = 2.776 * stdev(gains) / len(gains) ** 0.5  # Student's t for five seeds
        print(f"{size}: random {means['random'][i]:.1%}, by doubt {fmean(gains):+.1%} ± {margin:.1%}")
    goal = min(own[-1] for own in means.values())
    needed = {name: np.interp(goal, np.maximum.accumulate(own), SIZES) for name, own in means.items()}
    print(f"For {goal:.1%}: {needed['random']:.0f} rankings at random, {needed['doubt']:.0f} by doubt")


if __name__ == "__main__":
    main()
