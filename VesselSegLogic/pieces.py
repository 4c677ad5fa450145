"""The connected pieces of a mask: which to keep, and which belong to one branch that the network doubted in places."""

import itertools
from dataclasses import dataclass

import numpy as np
import scipy  # loads ndimage on first use, which keeps a quarter of a second out of Slicer's start

NEIGHBOURS = np.ones((3, 3, 3), dtype=bool)
REACH = 2  # voxels that a bridge may run from each of its two pieces
SPECK_VOXELS = 3  # a bridge may cross a piece this small, but ending in it would only make a spur


@dataclass(frozen=True)
class Pieces:
    """The flat indices of a mask's voxels, and for each the number of its piece."""

    voxels: np.ndarray
    numbers: np.ndarray

    @classmethod
    def of(cls, mask: np.ndarray) -> "Pieces":
        voxels = np.flatnonzero(mask)
        return cls(voxels, scipy.ndimage.label(mask, NEIGHBOURS)[0].ravel()[voxels])

    @classmethod
    def bridged(cls, mask: np.ndarray, probability: np.ndarray, least: int) -> "Pieces":
        """Join each two pieces by a short path a voxel wide, if one stays over `least`. Across a real gap none does."""
        numbered, count = scipy.ndimage.label(mask, NEIGHBOURS)
        owner, voxels = numbered.ravel(), np.flatnonzero(mask)
        numbers = owner[voxels]
        owner[voxels[np.bincount(numbers)[numbers] <= SPECK_VOXELS]] = 0

        is_passable = np.zeros(mask.shape, bool)
        inner = (slice(1, -1),) * 3  # so that every neighbour exists
        np.greater(probability[inner], least, out=is_passable[inner])
        passable = np.flatnonzero(is_passable)
        strides = np.array(numbered.strides) // numbered.itemsize
        paths, pairs = _bridges(owner, probability.ravel(), passable[owner[passable] == 0], strides)

        links = scipy.sparse.coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(count + 1, count + 1))
        group = scipy.sparse.csgraph.connected_components(links, directed=False)[1]
        is_left = ~np.isin(voxels, paths)
        return cls(np.concatenate([voxels[is_left], paths]), group[np.concatenate([numbers[is_left], owner[paths]])])

    def with_seeds(self, seeds: np.ndarray, smallest_voxels: float) -> np.ndarray:
        """Return a mask, shaped like `seeds`, of the pieces that hold a seed and are large enough."""
        keep = np.bincount(self.numbers) >= smallest_voxels
        keep &= np.bincount(self.numbers, seeds.ravel()[self.voxels]) > 0
        kept = np.zeros(seeds.shape, dtype=bool)
        kept.ravel()[self.voxels[keep[self.numbers]]] = True
        return kept


def _bridges(
    owner: np.ndarray, probability: np.ndarray, passable: np.ndarray, strides: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Spread the pieces over `passable`, changing `owner`. Return the bridges' voxels, and (2, n) pieces they join."""
    steps = np.array(list(itertools.product((-1, 0, 1), repeat=3))) @ strides
    parents = passable.copy()
    for _ in range(REACH):  # a voxel follows its likeliest neighbour that has an owner
        free = np.flatnonzero(owner[passable] == 0)
        around = passable[free, None] + steps
        parents[free] = passable[free] + steps[(probability[around] * (owner[around] > 0)).argmax(axis=1)]
        owner[passable[free]] = owner[parents[free]]

    reached = passable[owner[passable] > 0]
    others = owner[reached[:, None] + steps]
    rows, columns = np.nonzero((others > 0) & (others != owner[reached, None]))
    meetings = np.array([reached[rows], reached[rows] + steps[columns]])
    meetings = meetings[:, probability[meetings].min(axis=0).argsort(kind="stable")[::-1]]
    pairs, likeliest = np.unique(np.sort(owner[meetings], axis=0), axis=1, return_index=True)
    ends, paths = meetings[:, likeliest].ravel(), []
    for _ in range(REACH):
        paths.append(ends[np.isin(ends, passable)])
        ends = parents[np.searchsorted(passable, paths[-1])]
    return np.unique(np.concatenate(paths)), pairs
