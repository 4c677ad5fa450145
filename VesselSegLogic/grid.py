"""Boxes and orientations on a scan's grid, and where on it the body lies."""

import itertools
from dataclasses import dataclass

import numpy as np
import scipy  # loads ndimage on first use, which keeps a quarter of a second out of Slicer's start

from .normalisation import bounding_box
from .scan import Scan

Box = tuple[slice, ...]
WHOLE: Box = (slice(None),) * 3

# A head holder, table, mask or tube is thinner than this. Ears and nose are within reach of what is thicker.
THICKEST_FITTING_MM = 9.0
HEAD_REACH_MM = 10.0
COARSE_STEP = 4


@dataclass(frozen=True)
class Orientation:
    """The swaps and flips that make an array's axes run towards superior, posterior and left."""

    order: tuple[int, ...]
    flipped: tuple[int, ...]

    @classmethod
    def of(cls, scan: Scan) -> "Orientation":
        cosines = scan.affine[2::-1, 2::-1] / scan.spacing  # rows S, P, L; columns k, j, i
        order = max(itertools.permutations(range(3)), key=lambda order: np.abs(cosines[range(3), order]).sum())
        return cls(order, tuple(axis for axis in range(3) if cosines[axis, order[axis]] < 0))

    def view(self, array: np.ndarray) -> np.ndarray:
        """Return a view, so that writing to it fills the array in the scan's own order."""
        return np.flip(array.transpose(self.order), self.flipped)


def near_body(tissue: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Return the voxels in or near solid tissue, which leaves out the holder and table that CT shows."""
    box = bounding_box(tissue)
    coarse = tissue[box][::COARSE_STEP, ::COARSE_STEP, ::COARSE_STEP]

    def window(mm: float) -> np.ndarray:
        return 2 * np.ceil(mm / (2 * COARSE_STEP * spacing)).astype(int) + 1

    solid = scipy.ndimage.minimum_filter(coarse, window(THICKEST_FITTING_MM))
    near = scipy.ndimage.maximum_filter(solid, window(THICKEST_FITTING_MM + 2 * HEAD_REACH_MM))
    for axis in (2, 1, 0):
        near = near.take(np.arange(tissue[box].shape[axis]) // COARSE_STEP, axis)
    body = np.zeros_like(tissue)
    body[box] = near
    return body


def only_within(array: np.ndarray, box: Box) -> np.ndarray:
    """Return the array with zeros outside the box."""
    if box == WHOLE:
        return array
    limited = np.zeros_like(array)
    limited[box] = array[box]
    return limited
