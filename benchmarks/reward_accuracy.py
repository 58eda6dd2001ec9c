"""Held-out accuracy of our reward model and of TRL's, each with its default settings, on the same pairs and model.

python benchmarks/reward_accuracy.py hh-rlhf/harmless-base/test.jsonl.gz
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import torch
from common import Rankloop, write_lines
from training_common import GPT2, say, script, train

from rankloop.ml.device import Compute
from rankloop.ml.loading import Source
from rankloop.ml.packing import Group
from rankloop.ml.passes import Passes
from rankloop.ml.scoring import rewards

MAX_LENGTH = 256  # keeps both runs within half an hour on two cores


def usable(ours: Rankloop, data: Path, model: str) -> list[tuple[dict[str, Any], Group]]:
    """One record per pair that fits whole, with its better response first. A fifth of the prompts is held out."""
    encoder, found = Source(model).encoder, []
    ours.run("import", "all", data)
    for pair in ours.run("export", "all", "--format", "pairs")[0]:
        texts = [pair["chosen"], pair["rejected"]]
        group = encoder.group(pair["prompt"], texts, 10**6)
        if len(group.prompt) + max(map(len, group.responses)) <= MAX_LENGTH:
            record = {"prompt": pair["prompt"], "responses": texts, "rankings": [{"ranks": [1, 2]}]}
            found.append((record | {"split": "train" if pair["split"] == "train" else "test"}, group))
    return found


def peer(pairs: list[tuple[dict[str, Any], Group]], model: str) -> dict[str, Any]:
    rows = {"train": [], "test": []}
    for record, group in pairs:
        rows[record["split"]].append([group.prompt, *group.responses])
    # TRL's eight pairs a step, in passes of two, which pad less.
    settings = {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 4}
    spec = {"work": "rm", "model": model, "bf16": Compute.choose().precision == "bf16", "settings": settings}
    return script("trl_peer.py", spec | {"rows": rows["train"], "held_out": rows["test"]})


def interval(values: torch.Tensor) -> str:
    return f"{values.mean():.1%} ± {1.96 * values.std() / len(values) ** 0.5:.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default=GPT2)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        ours = Rankloop(Path(folder, "home"))
        pairs = usable(ours, given.data, given.model)
        held_out = [(record, group) for record, group in pairs if record["split"] == "test"]
        say(f"{len(pairs) - len(held_out)} pairs to train on, {len(held_out)} held out")
        ours.run("import", "pairs", write_lines(Path(folder, "pairs.jsonl"), (record for record, _ in pairs)))
        run = train(ours, "rm", "pairs", given.model, "rm")
        compute = Compute.choose()
        model = compute.place(Source(run["path"]).scorer())
        scores = Passes(1024).measure(rewards, model, [group for _, group in held_out])
    theirs = peer(pairs, given.model)
    margins = {
        "Rankloop": scores[0::2] - scores[1::2],
        "TRL": torch.tensor(theirs["margins"]),
        "The longer reply wins": torch.tensor([len(r["responses"][0]) - len(r["responses"][1]) for r, _ in held_out]),
    }
    right = {name: (values.sign() + 1) / 2 for name, values in margins.items()}
    for name, values in right.items():
        print(f"{name}: {interval(values)}")
    print(f"Rankloop less TRL, pair by pair: {interval(right['Rankloop'] - right['TRL'])}")
    print(f"Training took {run['train_seconds']:.0f} s and {theirs['seconds']:.0f} s")
    say("Done")


if __name__ == "__main__":
    main()
