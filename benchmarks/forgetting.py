"""How much of the rise in held-out perplexity that plain PPO causes is removed by ptx, at the same reward.

python benchmarks/forgetting.py rt-polaritydata/ wikitext-2-valid.txt --folder out/

The start is first fitted to the very text that ptx then mixes in. As a control, that fitting is also simply continued
for as many steps as PPO takes: whatever that gains is not counted as retention.
"""

import argparse
import math
from pathlib import Path
from typing import Any

import numpy as np
import sentiment
from common import Rankloop
from sentiment import PROJECT
from training_common import Stages, train

CHARACTERS = 120_000  # about 28,000 tokens, which the fitting goes through twice
EPISODES = 256  # half the default, to stay within half an hour
MEASURED = {"sample_prompts": 48, "validations": 4}


def curve(run: dict[str, Any]) -> tuple[list[float], list[float]]:
    values = [point["values"] for point in run["validations"]]
    return [x["validation_reward"] for x in values], [math.exp(x["validation_pretraining_loss"]) for x in values]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("reviews", type=Path)
    parser.add_argument("text", type=Path)
    parser.add_argument("--folder", type=Path, required=True, help="for the install; learning.py's stages are reused")
    given = parser.parse_args()
    ours, stages = Rankloop(given.folder / "home"), Stages(given.folder)
    sentiment.prepare(ours, stages, given.reviews)
    (path := given.folder / "text.txt").write_text(given.text.read_text()[:CHARACTERS])
    text = "--pretrain-text", path
    stages("fitted", lambda: train(ours, "sft", PROJECT, "sft", "fitted", *text, ptx_coef=1, validations=0))
    runs = {
        name: stages(name, lambda n=name, s=settings: sentiment.improve(ours, "ppo", "fitted", n, *text, **s))
        for name, settings in {
            "plain": MEASURED | {"episodes": EPISODES, "ptx_coef": 0},
            "ptx": MEASURED | {"episodes": EPISODES},
        }.items()
    }
    steps = {
        "max_steps": runs["ptx"]["steps"],
        "final_rate": 1,
        "learning_rate": runs["ptx"]["settings"]["learning_rate"],
    }
    more = {"ptx_coef": 1, "validations": 1, "seed": 1, **steps}
    control = stages("control", lambda: train(ours, "sft", PROJECT, "fitted", "control", *text, **more))
    curves = {name: curve(run) for name, run in runs.items()}
    for name, (rewards, perplexities) in curves.items():
        print(f"{name}: " + ", ".join(f"{p:.1f} at reward {r:.2f}" for r, p in zip(rewards, perplexities, strict=True)))
    reward, start = min(max(rewards) for rewards, _ in curves.values()), curves["plain"][1][0]
    plain, ptx = (np.interp(reward, np.maximum.accumulate(r), p) - start for r, p in curves.values())
    print(f"At reward {reward:.2f}, perplexity rises from {start:.1f} by {plain:+.1f}, and with ptx by {ptx:+.1f}")
    fitting = math.exp(control["metrics"]["validation_pretraining_loss"]) - start
    print(f"Further fitting alone changes it by {fitting:+.1f}")
    print(f"ptx removes {1 - (ptx - min(fitting, 0)) / plain:.0%} of the rise. In all {stages.seconds / 60:.1f} min")


if __name__ == "__main__":
    main()
