"""Jitter distributions. Each turns a standard normal value into one of its own with mean 0 and deviation 1.

Going through a normal value lets every distribution be correlated in the same way (a Gaussian copula).
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_PARETO_SHAPE = 5  # The smallest whole shape whose sample deviation settles.


def _upper_tail(normal: Floats) -> Floats:
    from scipy.special import ndtr  # Slow to import, and most links need none of it.

    return np.asarray(ndtr(-normal))


def _pareto(normal: Floats) -> Floats:
    mean = _PARETO_SHAPE / (_PARETO_SHAPE - 1)
    deviation = mean / math.sqrt(_PARETO_SHAPE * (_PARETO_SHAPE - 2))
    return (_upper_tail(normal) ** (-1 / _PARETO_SHAPE) - mean) / deviation


DISTRIBUTIONS: dict[str, Callable[[Floats], Floats]] = {
    "normal": lambda normal: normal,
    "uniform": lambda normal: (0.5 - _upper_tail(normal)) * math.sqrt(12),
    "exponential": lambda normal: -np.log(_upper_tail(normal)) - 1,
    "lognormal": lambda normal: (np.exp(normal) - math.sqrt(math.e)) / math.sqrt(math.e * (math.e - 1)),
    "pareto": _pareto,
}


def depth(distribution: str) -> float:
    """How many deviations below its mean the distribution reaches, all but 0.14 % of the time."""
    return -float(DISTRIBUTIONS[distribution](np.array([-3.0]))[0])
