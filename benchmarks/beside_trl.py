"""Training and sampling beside TRL and transformers, on the same tokens, precision, threads and optimiser steps.

python benchmarks/beside_trl.py dolly.jsonl dev_feedback.json --ppo-python venv-with-trl-1.12.0/bin/python

The files are databricks-dolly-15k, and qa-feedback's dev set from FineGrainedRLHF. Long prompts hold the passages, and
short ones only the question.
"""

import argparse
import json
import math
import random
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, islice
from pathlib import Path
from typing import Any

from common import write_lines
from training_common import GPT2, SMOL, say, script

from rankloop.ml.device import Compute
from rankloop.ml.loading import Source
from rankloop.ml.packing import Group
from rankloop.ml.process import ENVIRONMENT
from training.algorithms.machine import peak

WORKS = ("sft", "rm", "dpo", "ppo", "sample")
LONG_PROMPT = range(250, 500)  # tokens
NEW_TOKENS = 64
STEPS = 2


@dataclass
class Bench:
    given: argparse.Namespace
    model: str
    long: bool
    folder: Path

    def __post_init__(self) -> None:
        self.source, self.compute = Source(self.model), Compute.choose()
        self.peak = peak(self.compute.device, self.compute.dtype)

    def pick(self, items: list[tuple[str, str, list[str]]], count: int) -> list[tuple[dict[str, Any], Group]]:
        """Of (passage, question, responses), a seeded sample as records and as tokens."""

        def fitting() -> Iterator[tuple[dict[str, Any], Group]]:
            for passage, question, texts in random.Random(self.given.seed).sample(items, len(items)):
                prompt = [{"role": "user", "content": f"{passage}\n\n{question}" if self.long else question}]
                group = self.source.encoder.group(prompt, texts, 1024)
                if group and (len(group.prompt) in LONG_PROMPT if self.long else len(group.prompt) < 100):
                    yield (
                        {"prompt": prompt, "split": "train", "rankings": [], "demonstrations": [], "texts": texts},
                        group,
                    )

        return list(islice(fitting(), count * self.given.scale))

    def dolly(self, count: int) -> list[tuple[dict[str, Any], Group]]:
        rows = [row for row in map(json.loads, self.given.dolly.open()) if bool(row["context"]) == self.long]
        return self.pick([(row["context"], row["instruction"], [row["response"]]) for row in rows], count)

    def answers(self, count: int) -> list[tuple[dict[str, Any], Group]]:
        """A question has four answers. For K=9, it borrows five from other questions."""
        rows = json.loads(self.given.answers.read_text())
        items = [
            (
                "\n".join(" ".join(passage) for passage in row["passages"]),
                row["question"],
                [row[f"prediction {n}"] for n in "1234"] + [rows[i - n]["prediction 1"] for n in range(1, 6)],
            )
            for i, row in enumerate(rows)
        ]
        return self.pick(items, count)

    def ours(self, method: str, records: list[dict[str, Any]], options: dict[str, Any], **more: Any) -> dict[str, Any]:
        snapshot = str(write_lines(self.folder / "snapshot.jsonl", records))
        spec = {"method": method, "model": self.model, "snapshot": snapshot, "options": options | {"validations": 0}}
        found = script("our_side.py", spec | more, environment=ENVIRONMENT)
        assert not found.get("left_out")
        return found

    def peer(self, work: str, rows: list[Any], settings: dict[str, Any], **more: Any) -> dict[str, Any]:
        """With our allocator settings too, which are no part of the design."""
        spec = {"work": work, "model": self.model, "bf16": self.compute.precision == "bf16", "rows": rows}
        python = {"python": self.given.ppo_python} if work == "ppo" else {}
        return script("trl_peer.py", spec | {"settings": settings} | more, environment=ENVIRONMENT, **python)

    def report(self, work: str, ours: dict[str, Any], theirs: dict[str, Any], done: float, their_rate: float) -> None:
        rate, gigabytes = done / ours["seconds"], [each["megabytes"] / 1024 for each in (theirs, ours)]
        cells = [
            f"{self.model.partition('/')[2]}, {'long' if self.long else 'short'}",
            work,
            *(f"{x:.3g}" for x in (their_rate, rate)),
            f"{rate / their_rate:.1f}x",
            f"{ours['flops'] / ours['seconds'] / self.peak:.0%} of {self.peak / 1e9:.0f}",
            f"{gigabytes[0]:.1f} and {gigabytes[1]:.1f} GB, {gigabytes[1] / gigabytes[0]:.2f}x",
        ]
        print("| " + " | ".join(cells) + " |", flush=True)

    def sft(self) -> None:
        picked = self.dolly(8 * STEPS * (1 if self.long else 2))
        records = [record | {"demonstrations": [{"text": record["texts"][0]}]} for record, _ in picked]
        ours, tokens = self.ours("sft", records, {}), sum(group.size for _, group in picked)
        longest = max(512, *(group.size for _, group in picked))
        passes = math.ceil((tokens / longest + 1) / ours["steps"])
        rows = [[group.prompt, *group.responses] for _, group in picked]
        # Packed, as TRL advises; and one record a pass, which pads nothing and needs no mask. The faster counts.
        ways = [
            {"packing": True, "max_length": longest, "gradient_accumulation_steps": passes},
            {"gradient_accumulation_steps": 8},
        ]
        timed = [self.peer("sft", rows, way | {"per_device_train_batch_size": 1}) for way in ways]
        say(f"TRL's SFT, packed and not: {timed}; ours: {ours}")
        theirs = min(timed, key=lambda each: each["seconds"])
        self.report("SFT, tokens/s", ours, theirs, tokens, tokens / theirs["seconds"])

    def preferences(self, method: str) -> None:
        """A pair costs TRL the same whatever K is. So it is timed on K=2, and its tokens a second carry over."""
        picked = self.answers(STEPS * (2 if self.long else 4))
        size = len(picked) // STEPS

        def pairs(k: int) -> list[list[list[int]]]:
            return [[group.prompt, *two] for _, group in picked for two in combinations(group.responses[:k], 2)]

        def tokens(k: int) -> int:
            return sum(2 * len(prompt) + len(one) + len(other) for prompt, one, other in pairs(k))

        for k in (2, 4, 9):
            if k == 2 or self.given.every_pair:
                # One pair a pass pads the least.
                settings = {"per_device_train_batch_size": 1, "gradient_accumulation_steps": len(pairs(k)) // STEPS}
                theirs = self.peer(method, pairs(k), settings)
                their_rate = tokens(k) / theirs["seconds"]
            records = [
                record | {"responses": [{"text": x} for x in record["texts"][:k]], "rankings": [{"ranks": [*range(k)]}]}
                for record, _ in picked
            ]
            ours, count = self.ours(method, records, {"batch_size": size}), len(pairs(k))
            self.report(f"{method.upper()} K={k}, pairs/s", ours, theirs, count, their_rate * count / tokens(k))

    def rm(self) -> None:
        self.preferences("rm")

    def dpo(self) -> None:
        self.preferences("dpo")

    def ppo(self) -> None:
        picked = self.dolly(STEPS * (8 if self.long else 16))
        size, reward = len(picked) // STEPS, self.folder / "reward"
        self.source.save_scorer(self.source.scorer(), reward, 0.0)
        same = {"learning_rate": 3e-6, "temperature": 1.0}
        options = same | {"episodes": len(picked), "batch_size": size, "minibatches": 1, "max_new_tokens": NEW_TOKENS}
        ours = self.ours("ppo", [record for record, _ in picked], options, reward_model=str(reward))
        each = 2 if self.long else 8  # about a thousand tokens a pass
        settings = same | {
            "total_episodes": len(picked),
            "response_length": NEW_TOKENS,
            "num_ppo_epochs": 1,
            "per_device_train_batch_size": each,
            "gradient_accumulation_steps": size // each,
            "local_rollout_forward_batch_size": size,
        }
        theirs = self.peer("ppo", [group.prompt for _, group in picked], settings)
        self.report("PPO, episodes/s", ours, theirs, len(picked), len(picked) / theirs["seconds"])

    def sample(self) -> None:
        rows = [group.prompt for _, group in self.dolly(12 if self.long else 32)]
        ours = self.ours("sample", [], {}, rows=rows, k=4, max_new_tokens=NEW_TOKENS)
        cache = {"cache_implementation": "static"} if self.given.rows else {}
        theirs = self.peer("sample", rows, {"rows": self.given.rows, "max_new_tokens": NEW_TOKENS, **cache}, k=4)
        self.report("Sampling K=4, tokens/s", ours, theirs, ours["tokens"], theirs["tokens"] / theirs["seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dolly", type=Path)
    parser.add_argument("answers", type=Path)
    parser.add_argument("--ppo-python", help="a Python that has trl==1.12.0; without it, PPO is left out")
    parser.add_argument("--models", nargs="+", default=[SMOL, GPT2])
    parser.add_argument("--works", nargs="+", choices=WORKS, default=WORKS)
    parser.add_argument("--prompts", nargs="+", choices=["short", "long"], default=["short", "long"])
    parser.add_argument("--scale", type=int, default=1, help="times as much data; a GPU wants 16 or more")
    parser.add_argument("--every-pair", action="store_true", help="time TRL at K=4 and K=9 too, which takes hours")
    parser.add_argument("--rows", type=int, default=128, help="for `generate`; 0 is transformers' continuous batching")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    print(f"On {Compute.choose()}\n\n| Model, prompts | Work | Peer | Ours | Ratio | Of peak GFLOP/s | Peak memory |")
    print("|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for model in given.models:
            for prompts in given.prompts:
                bench = Bench(given, model, prompts == "long", Path(folder))
                for work in given.works:
                    if work != "ppo" or given.ppo_python:
                        getattr(bench, work)()


if __name__ == "__main__":
    main()
