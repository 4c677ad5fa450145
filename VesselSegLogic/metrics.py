"""Agreement between masks."""

import numpy as np


def dice(first: np.ndarray, second: np.ndarray) -> float:
    """Return the overlap of two masks' non-zero voxels; two empty masks agree fully."""
    total = np.count_nonzero(first) + np.count_nonzero(second)
    return float(2 * np.count_nonzero(np.logical_and(first, second)) / total) if total else 1.0
