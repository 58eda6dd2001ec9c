from collections.abc import Iterable, Sequence

from labeling.models import Comparison
from rankloop.ranks import pairs
from rankloop.sql import insert


def store_comparisons(rankings: Iterable[tuple[int, Sequence[int], Sequence[int]]]) -> int:
    """Write the C(K,2) pairs of each (ranking id, candidate ids, ranks), in the ranking's own transaction."""
    rows = [
        {"ranking_id": ranking, "chosen_id": candidates[better], "rejected_id": candidates[worse], "tie": tie}
        for ranking, candidates, ranks in rankings
        for better, worse, tie in pairs(ranks)
    ]
    return len(insert(Comparison, rows))
