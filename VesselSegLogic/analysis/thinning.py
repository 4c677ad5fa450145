"""Thinning a mask to curves one voxel wide, without changing its pieces or loops.

scikit-image's thinning erases straight tubes of even width, and scans the whole array at every pass.
A voxel's 26 neighbours are held here as the bits of one integer, so each test is a few array operations.
"""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from .voxels import FACES, NEIGHBOURHOOD, Voxels

BITS = (1 << np.arange(27)).astype(np.uint32)
_STEPS_AWAY = np.abs(NEIGHBOURHOOD).sum(axis=1)
ALL_AROUND, FACES_AND_EDGES, FACES_ONLY = (
    BITS[(_STEPS_AWAY > 0) & (n >= _STEPS_AWAY)].sum(dtype=np.uint32) for n in (3, 2, 1)
)
# For each axis: the shift of one step, and the bits that a step up and a step down can land on.
STEPS = [
    (np.uint32(3 ** (2 - axis)), *(BITS[NEIGHBOURHOOD[:, axis] != end].sum(dtype=np.uint32) for end in (-1, 1)))
    for axis in range(3)
]


def skeleton(voxels: Voxels) -> np.ndarray:
    """Return the sorted voxels that are left when the mask is peeled from its six sides in turn."""
    outside, _ = ndimage.label(~voxels.array)
    solid = (outside != 1).ravel()  # a closed cavity would leave a shell instead of a curve
    left = np.flatnonzero(solid)
    # Voxels of one parity class never touch, so they can all be tested and removed at once.
    parity = (voxels.indices(left) % 2) @ (4, 2, 1)
    around = NEIGHBOURHOOD @ voxels.strides

    def removable(candidates: np.ndarray) -> np.ndarray:
        neighbours = np.packbits(solid[candidates[:, None] + around], axis=1, bitorder="little").view("<u4")[:, 0]
        neighbours &= ALL_AROUND
        is_tip = neighbours & (neighbours - np.uint32(1)) == 0
        return ~is_tip & _is_simple(neighbours)

    while True:
        count = len(left)
        for side in (FACES @ voxels.strides)[[0, 5, 1, 4, 2, 3]]:
            layer = np.flatnonzero(~solid[left + side])
            layer = layer[removable(left[layer])]
            for chosen in range(8):
                candidates = left[layer[parity[layer] == chosen]]
                solid[candidates[removable(candidates)]] = False
            kept = solid[left]
            left, parity = left[kept], parity[kept]
        if len(left) == count:
            return left


def _is_simple(neighbours: np.ndarray) -> np.ndarray:
    """A voxel can go if its solid neighbours are one piece, and so is the space that touches its faces."""
    empty = ~neighbours & FACES_AND_EDGES
    open_faces = empty & FACES_ONLY
    is_one_solid = _flooded(neighbours, neighbours, _to_all_neighbours) == neighbours
    return is_one_solid & (open_faces != 0) & (_flooded(open_faces, empty, _across_faces) & open_faces == open_faces)


def _flooded(start: np.ndarray, within: np.ndarray, grow: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    reached = start & (~start + np.uint32(1))  # the lowest bit
    while not np.array_equal(grown := grow(reached) & within, reached):
        reached = grown
    return reached


def _to_all_neighbours(bits: np.ndarray) -> np.ndarray:
    for shift, up, down in STEPS:
        bits = bits | (bits << shift) & up | (bits >> shift) & down
    return bits


def _across_faces(bits: np.ndarray) -> np.ndarray:
    grown = bits
    for shift, up, down in STEPS:
        grown = grown | (bits << shift) & up | (bits >> shift) & down
    return grown
