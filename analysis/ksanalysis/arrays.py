"""Names for the arrays that pass between modules."""

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.float64]
"""Typings × features, in seconds."""
Scores = NDArray[np.float64]
"""One per attempt; higher is more anomalous. Infinity marks an attempt that could not be scored."""
Indices = NDArray[np.intp]
