"""From probability to mask, by evidence rather than by shape: erosion and smoothing would delete thin branches."""

import numpy as np
from scipy import ndimage

NEIGHBOURS = np.ones((3, 3, 3), dtype=bool)


def pieces_with_seeds(likely: np.ndarray, seeds: np.ndarray, smallest_voxels: float) -> np.ndarray:
    """Return the connected pieces of `likely` that hold a seed and are large enough."""
    pieces, count = ndimage.label(likely, NEIGHBOURS)
    voxels = np.flatnonzero(likely)
    piece_of = pieces.ravel()[voxels]
    keep = np.bincount(piece_of, minlength=count + 1) >= smallest_voxels
    keep &= np.bincount(piece_of[seeds.ravel()[voxels]], minlength=count + 1) > 0
    kept = np.zeros(likely.shape, dtype=bool)
    kept.ravel()[voxels[keep[piece_of]]] = True
    return kept
