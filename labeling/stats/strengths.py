"""Bradley-Terry with ties (Davidson 1970). With d the difference in strength, a win, a loss and a tie have the odds

    exp(d / 2) : exp(-d / 2) : exp(tie)

To control for length, d gains a term in (a - b) / (a + b) of the two lengths. Intervals come from the sandwich
estimator with prompts as clusters, since the pairs of one ranking, and the rankings of one prompt, are not independent.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special, stats
from scipy.sparse.csgraph import connected_components

from rankloop.resampling import Array

PRIOR = 0.05  # the precision of a normal prior, which keeps a model that never lost at a finite strength
TIE, LENGTH = -2, -1  # the last two parameters


@dataclass(frozen=True)
class Matches:
    """One entry per pair of responses by two different models."""

    prompt: Array
    first: Array  # models by number
    second: Array
    verdict: Array  # 1 if the first won, -1 if it lost, 0 for a tie
    longer: Array  # (a - b) / (a + b)


@dataclass(frozen=True)
class Fit:
    strengths: Array  # their mean is 0 within each group
    margins: Array  # half the width of their 95% intervals
    groups: Array  # models that are linked by no chain of matches cannot be compared
    length: float


def fit(matches: Matches, models: int, by_length: bool) -> Fit:
    rows, size = np.arange(len(matches.verdict)), models + 2
    values = np.concatenate([np.ones(len(rows)), -np.ones(len(rows)), matches.longer * by_length])
    columns = np.concatenate([matches.first, matches.second, np.full(len(rows), size + LENGTH)])
    design = sparse.csr_array((values / 2, (np.tile(rows, 3), columns)), shape=(len(rows), size))
    ties = sparse.csr_array((np.ones(len(rows)), (rows, np.full(len(rows), size + TIE))), shape=design.shape)
    parameters = np.zeros(size)
    for _ in range(100):  # Newton's method
        half = design @ parameters
        won, lost, tied = special.softmax([half, -half, np.full_like(half, parameters[TIE])], axis=0)
        lean = (won - lost)[:, None]
        scores = design * (matches.verdict[:, None] - lean) + ties * ((matches.verdict == 0) - tied)[:, None]
        means = sparse.csr_array(design * lean + ties * tied[:, None])
        squares = design.T @ (design * (1 - tied)[:, None]) + ties.T @ (ties * tied[:, None])
        inverse = np.linalg.inv((squares - means.T @ means).toarray() + PRIOR * np.eye(size))
        step = inverse @ (scores.sum(0) - PRIOR * parameters)
        parameters += step / max(1, abs(step).max())
        if abs(step).max() < 1e-6:
            break
    clusters = np.unique(matches.prompt, return_inverse=True)[1]
    by_prompt = sparse.csr_array((np.ones(len(rows)), (clusters, rows))) @ sparse.csr_array(scores)
    count = clusters.max() + 1
    observed = (by_prompt.T @ by_prompt).toarray() * count / max(1, count - 1)
    spread = inverse @ (observed + PRIOR * np.eye(size)) @ inverse
    links = sparse.csr_array((np.ones(len(rows)), (matches.first, matches.second)), (models, models))
    groups = connected_components(links, directed=False)[1]
    together = groups[:, None] == groups
    centring = np.eye(models) - together / together.sum(1)
    variances = np.diag(centring @ spread[:models, :models] @ centring.T)
    margins = stats.t.ppf(0.975, max(1, count - 1)) * np.sqrt(variances)
    return Fit(centring @ parameters[:models], margins, groups, float(parameters[LENGTH]))
