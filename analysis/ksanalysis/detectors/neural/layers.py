"""Small pieces that the networks share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def glorot(random: np.random.Generator, outputs: int, inputs: int) -> NDArray[np.float64]:
    return np.asarray(random.uniform(-1, 1, (outputs, inputs)) * np.sqrt(6 / (outputs + inputs)))


def padded(rows: NDArray[Any]) -> NDArray[Any]:
    """With rows of zeros up to a power of two, so that nearby sizes share one compiled function."""
    missing = (1 << (len(rows) - 1).bit_length()) - len(rows)
    return np.concatenate([rows, np.zeros((missing, *rows.shape[1:]), rows.dtype)])
