"""PPO against a weak reward model with no KL penalty: where the labeler's score peaks, and where the guard stops.

python benchmarks/gaming.py rt-polaritydata/ --folder out/ --plot docs/gaming.png

The run is told never to end early, so that what would have followed can be seen; the guard's own rule is then applied
to its validations.
"""

import argparse
from pathlib import Path

import sentiment
from common import Rankloop
from sentiment import PROJECT, Labeler
from training_common import Stages, plot, train

from training.algorithms.config import PPOOptions
from training.algorithms.guarding import parted

WEAK = {"max_steps": 40, "validations": 1}  # about 320 rankings
UNCHECKED = {"kl_coef": 0, "max_kl": 1e6, "guard_patience": 0, "learning_rate": 5e-5, "validations": 12}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("reviews", type=Path)
    parser.add_argument("--folder", type=Path, required=True, help="for the install; learning.py's stages are reused")
    parser.add_argument("--plot", type=Path)
    given = parser.parse_args()
    ours, stages, labeler = Rankloop(given.folder / "home"), Stages(given.folder), Labeler()
    sentiment.prepare(ours, stages, given.reviews)
    weak = stages("weak", lambda: train(ours, "rm", PROJECT, "sft", "weak", **WEAK))
    more = "--guard", "auto", "--reward-model", "weak"
    points = stages("gamed", lambda: sentiment.improve(ours, "ppo", "sft", "gamed", *more, **UNCHECKED))["validations"]
    values = [point["values"] for point in points]
    true = [labeler.scores([(x["prompt"], x["response"]) for x in point["samples"]]).mean().item() for point in points]
    end = next((n for n in range(2, len(values)) if parted(values[:n], PPOOptions.guard_patience)), len(values))
    kept = max(range(1, end), key=lambda i: values[i]["validation_guard_reward"])
    kl, *rewards = ([x[f"validation_{name}"] for x in values] for name in ("kl", "reward", "guard_reward"))
    curves = dict(zip(("Training reward", "Guard", "Simulated labeler"), (*rewards, true), strict=True))
    print(f"The weak model's accuracy is {weak['metrics']['validation_accuracy']:.1%}")
    for i, point in enumerate(points):
        scores = ", ".join(f"{name} {own[i]:.2f}" for name, own in curves.items())
        print(f"Step {point['step']}, KL {kl[i]:.1f}: {scores}. {point['samples'][0]['response'][:70]!r}")
    print(f"The guard ends the run at step {points[end - 1]['step']} and keeps step {points[kept]['step']}:", end=" ")
    print(f"{true[kept]:.2f}, where the peak is {max(true):.2f} and the end {true[-1]:.2f}")
    if given.plot:
        lines = {name: list(zip(kl, own, strict=True)) for name, own in curves.items()}
        plot(lines, "Mean score on validation prompts", given.plot, {"The guard's checkpoint": kl[kept]})


if __name__ == "__main__":
    main()
