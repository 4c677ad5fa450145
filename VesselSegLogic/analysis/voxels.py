"""A mask as a list of voxels. Vessels fill a hundredth of a scan, so this is far quicker than whole arrays."""

import itertools
import math
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from ..normalisation import bounding_box
from ..scan import Scan

NEIGHBOURHOOD = np.array(list(itertools.product((-1, 0, 1), repeat=3)))  # (k, j, i); the middle one is number 13
FACES = NEIGHBOURHOOD[np.abs(NEIGHBOURHOOD).sum(axis=1) == 1]
MARGIN = 2


def to_patient(affine: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """From rows of (k, j, i) to rows of (L, P, S)."""
    return indices @ affine[:3, 2::-1].T + affine[:3, 3]


def to_indices(affine: np.ndarray, points: np.ndarray) -> np.ndarray:
    return (points - affine[:3, 3]) @ np.linalg.inv(affine[:3, 2::-1]).T


def values_at(image: Scan, points: np.ndarray) -> np.ndarray:
    """Return the nearest voxel's value for each point, and 0 outside the image."""
    indices = np.rint(to_indices(image.affine, points)).astype(int)
    inside = ((indices >= 0) & (indices < image.values.shape)).all(axis=1)
    return np.where(inside, image.values[tuple((indices * inside[:, None]).T)], 0)


def box_on(image: Scan, region: Scan) -> tuple[slice, ...]:
    """Return the block of the image's voxels that holds all that is set in a region on any grid."""
    edges = [
        part.indices(size)[:2]
        for part, size in zip(bounding_box(region.values > 0.5), region.values.shape, strict=True)
    ]
    corners = to_indices(image.affine, to_patient(region.affine, np.array(list(itertools.product(*edges))) - 0.5))
    return tuple(slice(max(0, math.ceil(axis.min())), max(0, math.floor(axis.max()) + 1)) for axis in corners.T)


class Voxels:
    """The non-zero voxels of a mask, in `array`: its box with an empty margin. Voxels are flat indices into that."""

    def __init__(self, mask: Scan) -> None:
        box = bounding_box(mask.values)
        self.array = np.ascontiguousarray(np.pad(mask.values[box] != 0, MARGIN))
        self.corner = np.array([part.start for part in box]) - MARGIN
        self.mask = mask
        self.strides = np.array(self.array.strides)

    @cached_property
    def all(self) -> np.ndarray:
        return np.flatnonzero(self.array)

    def indices(self, voxels: np.ndarray) -> np.ndarray:
        """Return rows of (k, j, i) in the mask's own array."""
        return np.column_stack(np.unravel_index(voxels, self.array.shape)) + self.corner

    def points(self, voxels: np.ndarray) -> np.ndarray:
        return to_patient(self.mask.affine, self.indices(voxels))

    def as_mask(self, voxels: np.ndarray) -> np.ndarray:
        mask = np.zeros(self.mask.values.shape, np.uint8)
        mask[tuple(self.indices(voxels).T)] = 1
        return mask

    def depth(self, points: np.ndarray) -> np.ndarray:
        """Return each point's distance to the nearest voxel outside the mask."""
        return self._outside.query(points, workers=-1)[0]

    def adjacency(self, voxels: np.ndarray) -> sparse.csr_array:
        """Return which of these sorted voxels touch by a face, edge or corner, with each pair once."""
        rows, columns = [], []
        for offset in NEIGHBOURHOOD[14:] @ self.strides:
            place = np.minimum(np.searchsorted(voxels, voxels + offset), len(voxels) - 1)
            touching = np.flatnonzero(voxels[place] == voxels + offset)
            rows.append(touching)
            columns.append(place[touching])
        pairs = np.concatenate(rows).astype(np.int32), np.concatenate(columns).astype(np.int32)
        return sparse.csr_array((np.ones(len(pairs[0]), np.int8), pairs), shape=(len(voxels),) * 2)

    def pieces(self, voxels: np.ndarray) -> np.ndarray:
        """Return the number of each of these sorted voxels' connected piece."""
        return connected_components(self.adjacency(voxels), directed=False)[1]

    @cached_property
    def _outside(self) -> KDTree:
        beside = (self.all[:, None] + FACES @ self.strides).ravel()
        rim = np.zeros(self.array.size, bool)
        rim[beside] = ~self.array.ravel()[beside]
        return KDTree(self.points(np.flatnonzero(rim)), balanced_tree=False)
