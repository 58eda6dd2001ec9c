"""The whole loop through the product with a simulated labeler: how often it prefers each policy to its start, by KL.

python benchmarks/learning.py rt-polaritydata/ --folder out/ --plot docs/learning.png
"""

import argparse
import math
from pathlib import Path
from typing import Any

import sentiment
import torch
from common import Rankloop
from sentiment import NEW_TOKENS, PROJECT, Labeler
from torch import Tensor
from training_common import Stages, plot

from rankloop.ml.device import Compute
from rankloop.ml.loading import Source
from rankloop.ml.packing import Group
from rankloop.ml.passes import Passes
from rankloop.ml.sampling import Sampling, sample
from rankloop.ml.scoring import response_log_probabilities, rewards
from rankloop.ml.seeds import derive_seed

METHODS = {"ppo": "PPO", "dpo": "DPO", "rloo": "RLOO"}
MEASURED = {"sample_prompts": 96, "validations": 3}  # these change what is measured, not what is learned
TEST_PROMPTS, POOL = 300, 16


def answers(path: str, openings: list[str], count: int, labeler: Labeler) -> tuple[Any, list[Group], Tensor]:
    """The model, its samples at temperature 1, and the labeler's scores of them, [openings, count]."""
    source = Source(path)
    model, encoder = Compute.choose().place(source.policy()), source.encoder
    prompts = [encoder.prompt([{"role": "user", "content": opening}]) for opening in openings]
    seeds = [[derive_seed(Path(path).name[:3], opening, i) for i in range(count)] for opening in openings]
    groups = [
        Group(own[0].prompt, [each.ids for each in own])
        for own in sample(model, prompts, seeds, Sampling(encoder.stops, NEW_TOKENS))
    ]
    texts = [(opening, encoder.decode(ids)) for opening, g in zip(openings, groups, strict=True) for ids in g.responses]
    return model, groups, labeler.scores(texts).view(-1, count)


def wins(own: Tensor, start: Tensor) -> list[float]:
    """[prompts] against [prompts, samples]: the share won, and half the width of its 95% interval."""
    by_prompt = ((own[:, None] - start).sign() + 1).mean(1) / 2
    return [by_prompt.mean().item(), 1.96 * by_prompt.std().item() / len(by_prompt) ** 0.5]


def test(ours: Rankloop, runs: dict[str, Any], labeler: Labeler) -> dict[str, Any]:
    """The saved PPO checkpoint on the test split, which no stage has looked at."""
    held_out = ours.run("export", PROJECT, "--split", "test")[0][:TEST_PROMPTS]
    openings = [record["prompt"][-1]["content"] for record in held_out]
    start, _, theirs = answers(runs["sft"]["path"], openings, 2, labeler)
    policy, groups, own = answers(runs["ppo"]["path"], openings, 1, labeler)
    likely, at_start = (Passes(1024).measure(response_log_probabilities, model, groups) for model in (policy, start))
    examples = [f"{openings[i]} | {Source(runs['ppo']['path']).encoder.decode(groups[i].responses[0])}" for i in (0, 1)]
    return {"wins": wins(own[:, 0], theirs), "kl": (likely - at_start).mean().item(), "examples": examples}


def pool(runs: dict[str, Any], labeler: Labeler) -> list[list[list[float]]]:
    """For the validation prompts, samples of the starting model: the labeler's scores, and the reward model's."""
    openings = [each["prompt"] for each in runs["ppo"]["validations"][0]["samples"]]
    _, groups, liked = answers(runs["sft"]["path"], openings, POOL, labeler)
    source = Source(runs["rm"]["path"])
    stop = source.encoder.stop
    ended = [Group(g.prompt, [ids if ids[-1] == stop else [*ids, stop] for ids in g.responses]) for g in groups]
    judged = Passes(1024).measure(rewards, Compute.choose().place(source.scorer()), ended)
    return [liked.tolist(), judged.view(-1, POOL).tolist()]


def best_of(n: int, liked: Tensor, judged: Tensor) -> tuple[float, float]:
    """The bound on its KL, and its win rate over each sample in turn, with n of the others to pick from."""
    shares = []
    for rival in range(POOL):
        others = (rival + 1 + torch.arange(n)) % POOL
        picked = liked[:, others].gather(1, judged[:, others].argmax(1, keepdim=True))[:, 0]
        shares.append(wins(picked, liked[:, rival, None])[0])
    return math.log(n) - (n - 1) / n, sum(shares) / POOL


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("reviews", type=Path)
    parser.add_argument("--folder", type=Path, required=True, help="for the install, and the stages that are done")
    parser.add_argument("--plot", type=Path)
    given = parser.parse_args()
    ours, stages, labeler = Rankloop(given.folder / "home"), Stages(given.folder), Labeler()
    runs = sentiment.prepare(ours, stages, given.reviews)
    print(f"Reward model: {runs['rm']['counts']}, accuracy {runs['rm']['metrics']['validation_accuracy']:.1%}")
    for method in METHODS:
        runs[method] = stages(method, lambda m=method: sentiment.improve(ours, m, "sft", m, **MEASURED))
        if method == "ppo":
            found = stages("test", lambda: test(ours, runs, labeler))
            share, margin = found["wins"]
            print(f"PPO on {TEST_PROMPTS} test prompts: preferred {share:.1%} ± {margin:.1%} at KL {found['kl']:.1f}")
            print(*found["examples"], f"So far {stages.seconds / 60:.1f} min", sep="\n", flush=True)
    liked, judged = map(torch.tensor, stages("pool", lambda: pool(runs, labeler)))
    curves = {"Best of n": [best_of(n, liked, judged) for n in (1, 2, 4, 8, POOL - 1)]}
    for method, name in METHODS.items():
        curves[name] = [
            (
                point["values"]["validation_kl"],
                wins(labeler.scores([(each["prompt"], each["response"]) for each in point["samples"]]), liked)[0],
            )
            for point in runs[method]["validations"]
        ]
    for name, points in curves.items():
        print(f"{name}: " + ", ".join(f"{share:.0%} at KL {kl:.1f}" for kl, share in points))
    print(f"In all {stages.seconds / 60:.1f} min")
    if given.plot:
        lines = {name: [(kl, 100 * share) for kl, share in points] for name, points in curves.items()}
        plot(lines, "Preferred to the starting model, %", given.plot, {})


if __name__ == "__main__":
    main()
