"""A snapshot's rankings as examples: each prompt with its responses and every vote on them."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from operator import itemgetter

from rankloop.errors import Refused
from rankloop.ml.packing import Group
from rankloop.ml.prompts import group_of
from rankloop.ranks import Pair, consensus, pairs
from training.algorithms.config import RewardOptions
from training.algorithms.data import (
    LEAST_MEASURED,
    LEAST_TRAINED,
    Examples,
    Inputs,
    Record,
    left_out,
    needed,
    require,
    shuffled,
)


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
        labelers: set[str] = set()

        def noting_labelers() -> Iterator[Record]:
            for record in chain(inputs.records("train"), inputs.records("validation")):
                labelers.update(ranking.get("labeler", "") for ranking in record["rankings"])
                yield record

        def read(split: str, wanted: Callable[[Record], object], least: int) -> Examples[Example]:
            return inputs.examples(split, wanted, self._example, needed(options, least))

        self.agreement = agreement(noting_labelers())
        self.held_out = _held_out(sorted(labelers), options)
        self.train = read("train", self._is_learned, LEAST_TRAINED)
        require(len(self.train), self.train.too_long, "rankings")
        if options.resample:
            self.train.pickled = random.Random(options.seed).choices(self.train.pickled, k=len(self.train))
        measured = [read("validation", itemgetter("rankings"), LEAST_MEASURED)]
        if self.held_out:  # they are tested on prompts that were not trained on, whichever split those are in
            measured.append(read("train", lambda x: x["rankings"] and not self._is_learned(x), LEAST_MEASURED))
        self.validation = list(chain(*measured))
        self.counts = {
            "train": len(self.train),
            "train_pairs": sum(len(example.judged) for example in self.train),
            "validation": len(self.validation),
            "validation_pairs": sum(len(example.judged) for example in self.validation),
            **left_out(self.train, *measured),
        }
        if self.held_out:
            self.counts["held_out_labelers"] = len(self.held_out)
            self.counts["held_out_pairs"] = sum(len(example.outside) for example in self.validation)

    def _is_learned(self, record: Record) -> bool:
        return any(ranking.get("labeler", "") not in self.held_out for ranking in record["rankings"])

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


def agreement(records: Iterable[Record]) -> float | None:
    """How often two untied votes on one pair are alike: the accuracy of one labeler as a model of another."""
    agreed = met = 0
    for record in (each for each in records if len(each["rankings"]) > 1):
        wins: dict[tuple[int, int], int] = defaultdict(int)
        for better, worse, tie in (pair for ranking in record["rankings"] for pair in pairs(ranking["ranks"])):
            if not tie:
                agreed += wins[better, worse]
                met += wins[better, worse] + wins[worse, better]
                wins[better, worse] += 1
    return agreed / met if met else None
