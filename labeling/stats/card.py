"""A snapshot's data card, gathered while its records go by."""

from collections import Counter, defaultdict
from dataclasses import asdict
from typing import Any

import numpy as np

from labeling.formats.records import Record
from labeling.stats import agreement
from labeling.stats.votes import Ballot, Votes

FORMAT_VERSION = 1
COUNTS = ("prompts", "held_back", "rankings", "comparisons", "demonstrations")
SOURCES_LISTED = 50
LABELERS_LISTED = 200


class Card:
    def __init__(self) -> None:
        self.splits: dict[str, Counter[str]] = {split: Counter() for split in ("train", "validation", "test")}
        self.sources: dict[str, Counter[str]] = defaultdict(Counter)
        self.labels_left_out: Counter[str] = Counter()
        self.prompts_left_out: Counter[str] = Counter()
        self.versions: Counter[str] = Counter()
        self.labelers: dict[str, int] = {}
        self.ballots: list[Ballot] = []
        self.labels: Counter[str] = Counter()  # of the training split, by labeler
        self.responses = 0

    def add(self, record: Record) -> None:
        comparisons = 0
        for ranking in record.rankings:
            ranked = {self.responses + place: rank for place, rank in enumerate(ranking.ranks) if rank}
            comparisons += len(ranked) * (len(ranked) - 1) // 2
            labeler = self.labelers.setdefault(ranking.labeler, len(self.labelers))
            self.versions[str(ranking.guidelines_version or "none")] += 1
            if len(record.rankings) > 1:
                ids = list(ranked)
                self.ballots.append(Ballot(self.responses, labeler, ids, list(ranked.values()), ids, ids))
        if record.split == "train":
            self.labels.update(each.labeler for each in (*record.rankings, *record.demonstrations))
        self.responses += len(record.responses)
        counts = (1, bool(record.held_back), len(record.rankings), comparisons, len(record.demonstrations))
        for counter in (self.splits[record.split], self.sources[record.source]):
            counter.update(dict(zip(COUNTS, counts, strict=True)))

    def as_json(self, guidelines_version: int) -> dict[str, Any]:
        votes = Votes.of(self.ballots)
        everyone = np.ones(len(votes.pair), dtype=bool)
        found = agreement.estimates(agreement.terms(votes, everyone), votes.prompt, np.flatnonzero(everyone), True)
        largest = sorted(self.sources, key=lambda source: (-self.sources[source]["prompts"], source))[:SOURCES_LISTED]
        return {
            "format_version": FORMAT_VERSION,
            "splits": {split: {name: int(own[name]) for name in COUNTS} for split, own in self.splits.items()},
            "sources": [{"source": s} | {name: int(self.sources[s][name]) for name in COUNTS} for s in largest],
            "labelers": len(self.labelers),
            "training_labels": self.labels.most_common(LABELERS_LISTED),
            "agreement": {name: asdict(found[name]) for name in ("agreement", "alpha", "tau") if name in found},
            "guidelines_version": guidelines_version or None,
            "rankings_by_guidelines_version": dict(self.versions),
            "left_out": {"labels": dict(self.labels_left_out), "prompts": dict(self.prompts_left_out)},
        }
