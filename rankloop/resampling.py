"""95% intervals from resampling prompts: one ranking's pairs are not independent."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

RESAMPLES = 400
MAX_BLOCKS = 1000  # more prompts than this are resampled in fixed blocks, which gives the same interval


def resampled_sums(columns: dict[str, Array], prompts: Array) -> dict[str, Array]:
    """Each column's sum, first over the rows as they are and then over each resample of their prompts."""
    blocks = np.unique(prompts, return_inverse=True)[1] % MAX_BLOCKS
    size = blocks.max() + 1
    # The same distribution as `multinomial` gives, several times faster.
    drawn = np.random.default_rng(0).integers(size, size=(RESAMPLES + 1, size))
    drawn += size * np.arange(RESAMPLES + 1)[:, None]
    weights = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(float)
    weights[0] = 1
    return {name: weights @ np.bincount(blocks, column) for name, column in columns.items()}


def interval(values: Array) -> tuple[float, float]:
    """Of a figure, over the resamples in which it is defined."""
    low, high = np.nanquantile(np.where(np.isfinite(values), values, np.nan), [0.025, 0.975])
    return float(low), float(high)
