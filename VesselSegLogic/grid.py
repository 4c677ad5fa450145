"""The working grid: the scan turned to the patient's axes, cropped to the head, at a spacing the network knows."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from .normalisation import bounding_box
from .scan import Scan

Box = tuple[slice, ...]
WHOLE: Box = (slice(None),) * 3

# Resampling blurs thin vessels, so a spacing this close to the network's range is left as it is.
SPACING_TOLERANCE = 1.04
SLAB_SLICES = 16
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


@dataclass(frozen=True)
class WorkingGrid:
    """A grid of `shape` voxels over the box `head` of an oriented scan."""

    head: Box
    shape: tuple[int, ...]

    @classmethod
    def around(cls, tissue: np.ndarray, spacing: np.ndarray, known_mm: Sequence[float]) -> "WorkingGrid":
        head = bounding_box(tissue)
        ratio = spacing / np.clip(spacing, min(known_mm), max(known_mm))
        ratio[np.abs(np.log(ratio)) < np.log(SPACING_TOLERANCE)] = 1
        return cls(head, tuple(max(1, round(size)) for size in tissue[head].shape * ratio))

    def read(self, oriented: np.ndarray, box: Box) -> np.ndarray:
        """Return a box of the working grid as float32, interpolated from the oriented scan."""
        return _resized(oriented[self.head], self.shape, box)

    def covers(self, oriented: np.ndarray) -> np.ndarray:
        """Return the oriented mask's nearest voxel for each working voxel."""
        mask = oriented[self.head]
        for axis, (old, new) in enumerate(zip(mask.shape, self.shape, strict=True)):
            if old != new:
                mask = mask.take(((np.arange(new) + 0.5) * old / new).astype(int), axis)
        return mask

    def write_back(self, working: np.ndarray, oriented: np.ndarray) -> None:
        """Interpolate a working array of integers into the oriented one, a slab at a time to bound memory."""
        target = oriented[self.head]
        if target.shape == working.shape:
            target[...] = working
            return
        for start in range(0, len(target), SLAB_SLICES):
            box = (slice(start, start + SLAB_SLICES), slice(None), slice(None))
            target[box] = np.rint(_resized(working, target.shape, box))


def near_body(tissue: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Return the voxels in or near solid tissue, which leaves out the holder and table that CT shows."""
    box = bounding_box(tissue)
    coarse = tissue[box][::COARSE_STEP, ::COARSE_STEP, ::COARSE_STEP]

    def window(mm: float) -> np.ndarray:
        return 2 * np.ceil(mm / (2 * COARSE_STEP * spacing)).astype(int) + 1

    solid = ndimage.minimum_filter(coarse, window(THICKEST_FITTING_MM))
    near = ndimage.maximum_filter(solid, window(THICKEST_FITTING_MM + 2 * HEAD_REACH_MM))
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


def _interpolated(values: np.ndarray, positions: np.ndarray, axis: int) -> np.ndarray:
    """Interpolate float32 values linearly along one axis, at fractional indices. Beyond the ends, they hold."""
    positions = np.clip(positions, 0, values.shape[axis] - 1)
    below = positions.astype(int)
    result = values.take(below, axis)
    step = values.take(np.minimum(below + 1, values.shape[axis] - 1), axis)
    step -= result
    step *= (positions - below).astype(np.float32).reshape(-1, *[1] * (values.ndim - 1 - axis))
    result += step
    return result


def _resized(values: np.ndarray, shape: Sequence[int], box: Box) -> np.ndarray:
    """Return `box` of what `values` would be if stretched to `shape`, reading only the voxels that it needs."""
    positions = [
        np.clip((np.arange(new)[part] + 0.5) * old / new - 0.5, 0, old - 1)
        for old, new, part in zip(values.shape, shape, box, strict=True)
    ]
    block = values[tuple(slice(int(along[0]), int(np.ceil(along[-1])) + 1) for along in positions)]
    block = block.astype(np.float32, order="C")
    for axis in np.argsort(np.divide(shape, values.shape)):  # shrink first, so that the later steps are cheap
        if shape[axis] != values.shape[axis]:
            block = _interpolated(block, positions[axis] - int(positions[axis][0]), axis)
    return block
