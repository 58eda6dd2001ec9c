"""A snapshot's rankings as examples: each prompt with its responses and every vote on them."""

import random
from collections import defaultdict
from dataclasses import dataclass

from rankloop.errors import Refused
from rankloop.ml.packing import Group
from rankloop.ml.prompts import group_of
from rankloop.ranks import Pair, consensus, pairs
from training.algorithms.config import RewardOptions
from training.algorithms.data import Inputs, Record, require, shuffled


@dataclass(frozen=True)
class Example:
    group: Group
    prompt: str
    texts: list[str]
    judged: list[Pair]
    outside: list[Pair]  # the votes of held-out labelers


def _held_out(labelers: list[str], options: RewardOptions) -> set[str]:
    known = {name.casefold(): name for name in labelers}
    named = [name.strip() for name in options.held_out_labelers.split(",") if name.strip()]
    if unknown := [name for name in named if name.casefold() not in known]:
        some = ", ".join(labelers[:10]) + ", …" * (len(labelers) > 10)
        raise Refused(f"No ranking in the snapshot is by {unknown[0]!r}; its labelers are {some}.")
    count = max(1, round(options.held_out_share * len(labelers))) if options.held_out_share else 0
    chosen = {labelers[i] for i in shuffled(len(labelers), options.seed, "labelers")[:count]}
    chosen |= {known[name.casefold()] for name in named}
    if chosen and len(chosen) == len(labelers):
        raise Refused("Every labeler would be held out, which leaves nothing to train on; hold out fewer.")
    return chosen


class Rankings:
    def __init__(self, inputs: Inputs, options: RewardOptions) -> None:
        self.source, self.options = inputs.model, options
        splits = [[record for record in inputs.records(s) if record["rankings"]] for s in ("train", "validation")]
        records = [record for split in splits for record in split]
        labelers = {ranking.get("labeler", "") for record in records for ranking in record["rankings"]}
        self.held_out = _held_out(sorted(labelers), options)
        self.agreement = agreement(records)
        train, validation = ([self._example(record) for record in split] for split in splits)
        self.train = [example for example in train if example and example.judged]
        require(len(self.train), len(train), "rankings")
        if options.resample:
            self.train = random.Random(options.seed).choices(self.train, k=len(self.train))
        # Held-out labelers are tested on prompts that were not trained on, whichever split those are in.
        unseen = [example for example in train if example and not example.judged]
        self.validation = [*filter(None, validation), *unseen]
        self.counts = {
            "train": len(self.train),
            "train_pairs": sum(len(example.judged) for example in self.train),
            "validation": len(self.validation),
            "validation_pairs": sum(len(example.judged) for example in self.validation),
            "too_long": train.count(None) + validation.count(None),
        }
        if self.held_out:
            self.counts["held_out_labelers"] = len(self.held_out)
            self.counts["held_out_pairs"] = sum(len(example.outside) for example in self.validation)

    def _example(self, record: Record) -> Example | None:
        votes: tuple[list[Pair], list[Pair]] = [], []
        for ranking in record["rankings"]:
            votes[ranking.get("labeler", "") in self.held_out].extend(pairs(ranking["ranks"]))
        if self.options.consensus:
            votes = [pair for pair, _ in consensus(votes[0])], votes[1]
        place = {old: new for new, old in enumerate(sorted({i for own in votes for pair in own for i in pair[:2]}))}
        texts = [record["responses"][i]["text"] for i in place]
        group = group_of(self.source, record, texts, self.options.max_length)
        judged, outside = ([Pair(place[better], place[worse], tie) for better, worse, tie in own] for own in votes)
        return Example(group, record["prompt"][-1]["content"], texts, judged, outside) if group else None


def agreement(records: list[Record]) -> float | None:
    """How often two untied votes on one pair are alike: the accuracy of one labeler as a model of another."""
    agreed = met = 0
    for record in records:
        wins: dict[tuple[int, int], int] = defaultdict(int)
        for better, worse, tie in (pair for ranking in record["rankings"] for pair in pairs(ranking["ranks"])):
            if not tie:
                agreed += wins[better, worse]
                met += wins[better, worse] + wins[worse, better]
                wins[better, worse] += 1
    return agreed / met if met else None
