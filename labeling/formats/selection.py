"""Which labels an export holds, and which pairs it makes of them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from labeling.formats.records import Label, Ranking, Record
from rankloop.ranks import Pair, consensus, pairs


class Judgement(NamedTuple):
    pair: Pair
    ranking: Ranking | None  # None for a consensus


@dataclass(frozen=True)
class Selection:
    labelers: frozenset[str] = frozenset()
    models: frozenset[str] = frozenset()
    since: date | None = None
    until: date | None = None
    min_agreement: float = 0.0
    consensus: bool = False
    best_worst: bool = False

    @property
    def chooses_pairs(self) -> bool:
        return bool(self.min_agreement or self.consensus or self.best_worst)

    def _keeps(self, label: Label) -> bool:
        if self.since or self.until:
            day = label.created_at and label.created_at.date()
            if not day or not (self.since or day) <= day <= (self.until or day):
                return False
        return not self.labelers or label.labeler in self.labelers

    def _by_model(self, record: Record, places: Iterator[int] | tuple[int, ...]) -> bool:
        return not self.models or any(record.responses[place].model in self.models for place in places)

    def filter_labels(self, record: Record) -> None:
        if self.labelers or self.models or self.since or self.until:
            record.demonstrations = [each for each in record.demonstrations if self._keeps(each) and not self.models]
            record.rankings = [
                each
                for each in record.rankings
                if self._keeps(each) and self._by_model(record, (i for i, rank in enumerate(each.ranks) if rank))
            ]

    def judgements(self, record: Record) -> Iterator[Judgement]:
        sets: list[tuple[Ranking | None, list[Pair]]] = [(each, pairs(each.ranks)) for each in record.rankings]
        if self.consensus or self.min_agreement:
            agreed = consensus(pair for _, own in sets for pair in own)
            shares = {frozenset(pair[:2]): share for pair, share in agreed}
            sets = [(None, [pair for pair, _ in agreed])] if self.consensus else sets
            sets = [(r, [p for p in own if shares[frozenset(p[:2])] >= self.min_agreement]) for r, own in sets]
        for ranking, own in sets:
            kept = [pair for pair in own if self._by_model(record, pair[:2])] if self.models else own
            for pair in _widest(kept) if self.best_worst else kept:
                yield Judgement(pair, ranking)


def _widest(judged: list[Pair]) -> list[Pair]:
    """The best response against the worst, by wins less losses."""
    strict = [pair for pair in judged if not pair.tie]
    score = Counter(pair.better for pair in strict)
    score.subtract(pair.worse for pair in strict)
    return [max(strict, key=lambda pair: score[pair.better] - score[pair.worse])] if strict else []
