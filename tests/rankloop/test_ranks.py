from math import comb

from hypothesis import given
from hypothesis import strategies as st

from rankloop.ranks import dense, pairs


@given(st.lists(st.none() | st.integers(1, 9), max_size=9))
def test_each_two_ranked_places_make_one_pair_with_the_better_first(ranks):
    found = pairs(ranks)
    assert len({frozenset(pair[:2]) for pair in found}) == len(found) == comb(len(ranks) - ranks.count(None), 2)
    assert all(ranks[a] == ranks[b] if tie else ranks[a] < ranks[b] for a, b, tie in found)


@given(st.lists(st.integers(1, 99), min_size=1, max_size=9))
def test_closing_gaps_changes_no_pair(ranks):
    assert pairs(dense(ranks)) == pairs(ranks)
    assert max(dense(ranks)) == len(set(ranks))
