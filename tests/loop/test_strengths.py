"""On simulated votes, whose truth is known."""

from itertools import combinations

import numpy as np
import pytest
from scipy import special

from labeling.stats import outcomes, strengths
from rankloop import doubt
from training.algorithms.guarding import parted
from training.evaluating import metrics

pytestmark = pytest.mark.once
PLANTED = np.array([0.9, 0.3, -0.2, -1.0])
FIRST, SECOND = np.array(list(combinations(range(4), 2))).T


def rankings(chance, prompts, length_weight=0.0):
    """Two labelers agree on one ranking of the four models per prompt. Gumbel noise makes each pair Bradley-Terry."""
    lengths = chance.lognormal([5, 5, 5, 6.5], 0.4, (prompts, 4))
    scores = PLANTED + chance.gumbel(size=(prompts, 4))
    longer = (lengths[:, FIRST] - lengths[:, SECOND]) / (lengths[:, FIRST] + lengths[:, SECOND])
    verdict = np.sign(scores[:, FIRST] - scores[:, SECOND] + length_weight * longer)
    columns = np.broadcast_arrays(np.arange(prompts)[:, None], FIRST, SECOND, verdict, longer)
    return strengths.Matches(*(np.tile(column.ravel(), 2) for column in columns))


def with_ties(chance, prompts):
    pair = chance.integers(6, size=prompts)
    half = (PLANTED[FIRST] - PLANTED[SECOND])[pair] / 2
    odds = special.softmax([half, -half, np.full(prompts, -0.5)], axis=0).T
    verdict = chance.multinomial(1, odds) @ [1, -1, 0]
    return strengths.Matches(np.arange(prompts), FIRST[pair], SECOND[pair], verdict, np.zeros(prompts))


@pytest.mark.parametrize("simulate", [rankings, with_ties])
def test_planted_strengths_are_recovered_and_the_intervals_cover_them(simulate):
    chance = np.random.default_rng(0)
    fits = [strengths.fit(simulate(chance, 200), 4, by_length=False) for _ in range(150)]
    assert np.mean([fit.strengths for fit in fits], 0) == pytest.approx(PLANTED, abs=0.06)
    covered = np.mean([abs(fit.strengths - PLANTED) <= fit.margins for fit in fits])
    print(f"Covered: {covered:.3f}")
    assert 0.925 <= covered <= 0.975


def test_controlling_for_length_takes_away_what_a_wordy_model_gained():
    matches = rankings(np.random.default_rng(0), 3000, length_weight=2)
    raw, controlled = (strengths.fit(matches, 4, by_length) for by_length in (False, True))
    assert raw.strengths[3] > PLANTED[3] + 0.6
    assert controlled.strengths == pytest.approx(PLANTED, abs=0.15)
    assert controlled.length == pytest.approx(2, abs=0.25)


def test_a_model_that_never_lost_and_models_that_never_met():
    fit = strengths.fit(
        strengths.Matches(np.arange(2), np.array([0, 2]), np.array([1, 3]), np.array([1, 0]), np.zeros(2)), 4, True
    )
    assert fit.groups.tolist() == [0, 0, 1, 1]
    assert 0 < fit.strengths[0] < fit.margins[0] < 100


def test_outcomes_go_by_a_majority_of_more_than_half():
    votes = [
        ["a_better"] * 2 + ["b_better"],
        ["a_better", "b_better", "both_good"],
        ["both_poor"] * 3,
        ["a_better", "both_good"],
    ]
    assert list(outcomes.shares(votes).values()) == [0.25, 0, 0, 0.25, 0.5]
    assert [outcomes.by_rating(*pair) for pair in ((5, 4), (1, 2), (3, 3), (2, 2))] == list(outcomes.OUTCOMES[:4])


def test_the_win_rates_interval_covers_and_the_judgments_needed_settle_it():
    chance = np.random.default_rng(0)
    draws = (chance.choice(["a_better", "b_better", "both_good"], (40, 1), p=[0.6, 0.2, 0.2]) for _ in range(500))
    assert (
        0.93
        <= np.mean([rate["low"] <= 0.7 <= rate["high"] for rate in (outcomes.win_rate(x.tolist()) for x in draws)])
        <= 0.99
    )
    ten = [["a_better"]] * 7 + [["b_better"]] * 3
    early = outcomes.win_rate(ten)
    assert (early["verdict"], outcomes.win_rate(ten * (2 + early["prompts_needed"] // 10))["verdict"]) == ("open", "a")
    assert [outcomes.win_rate([["both_good"]] * n)["verdict"] for n in (3, 100)] == ["open", "draw"]


def test_doubt_and_contradiction():
    assert (doubt.doubt([1, 1, 1]), doubt.doubt([0, 40]), doubt.closest([9, 0, 5.1, 1.5, 5], 2)) == (1, 0, [2, 4])
    assert [doubt.contradiction([0, 9, 3], ranks) for ranks in ([1, 2, 3], [2, 2, 2])] == pytest.approx(
        [0.9526, 0], abs=1e-4
    )
    chosen = doubt.choose(range(1000), {i: i for i in range(100)}, 10, 0.3, seed=0)
    assert (len(set(chosen)), set(range(93, 100)) <= set(chosen)) == (10, True)


@pytest.mark.parametrize(
    ("guard", "reward", "ends"),
    [
        ([0, 2, 1, 1], [0, 1, 2, 3], True),
        ([0, 2, 1], [0, 1, 2], False),
        ([0, 2, 1, 3], [0, 1, 2, 3], False),
        ([0, 2, 1, 1], [0, 3, 2, 2], False),
    ],
)
def test_the_rewards_part_when_only_the_training_reward_goes_on(guard, reward, ends):
    history = [{"validation_guard_reward": a, "validation_reward": b} for a, b in zip(guard, reward, strict=True)]
    assert (parted(history, 2), parted(history, 0)) == (ends, False)


def test_figures_of_texts():
    said, references = ["The cat sat down.", "北京烤鸭"], [["the cat lay down there", "no"], ["北京"]]
    assert metrics.rouge_l(said, references) == pytest.approx((2 * 3 / 9 + 2 * 2 / 6) / 2)
    assert metrics.bleu_1(said, references) == pytest.approx(5 / 8)
    assert (metrics.distinct_3(["a b c d", "a b c"]), metrics.distinct_3(["a b"])) == ({"distinct_3": 2 / 3}, {})
    wanted = [["Who directed Titanic in 1997?"]]
    same, no_name, no_function, empty = (
        metrics.q_bleu_1([text], wanted)
        for text in (wanted[0][0], "Who directed in 1997?", "Who directed Titanic 1997?", "")
    )
    assert same == pytest.approx(1)
    assert same > no_function > no_name > empty == 0
