"""How far a mean over subjects can be trusted. The subject is the unit that is resampled."""

from collections.abc import Sequence

import numpy as np

_RESAMPLES = 10_000
_BATCH = 500


def mean_interval(values: Sequence[float], seed: int = 0) -> tuple[float, float] | None:
    """The 95 % percentile bootstrap interval of the mean, or None for a single value."""
    if len(values) < 2:
        return None
    random = np.random.default_rng(seed)
    means = [random.choice(values, (_BATCH, len(values))).mean(axis=1) for _ in range(_RESAMPLES // _BATCH)]
    low, high = np.quantile(means, [0.025, 0.975])
    return float(low), float(high)
