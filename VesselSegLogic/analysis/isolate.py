"""Splitting a mask at its narrowest contacts, for example to part the arteries from the veins."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from scipy.spatial import KDTree

from ..errors import VesselSegError
from ..scan import Scan
from .voxels import Voxels

SNAP_MM = 3.0
CLIMBING_STEPS = 4


def isolate(mask: Scan, keep: np.ndarray, remove: np.ndarray) -> np.ndarray:
    """Return the part of the mask whose widest way to a marked point leads to one of `keep`."""
    voxels = Voxels(mask)
    keep, remove = np.reshape(keep, (-1, 3)), np.reshape(remove, (-1, 3))
    if not len(keep) or not len(voxels.all):
        raise VesselSegError("There is nothing to keep; mark at least one point on the vessels that you want.")
    points, count = voxels.points(voxels.all), len(voxels.all)
    depth, tree = voxels.depth(points), KDTree(points, balanced_tree=False)
    seeds = []
    for point in (*keep, *remove):
        distance, nearest = tree.query(point)
        if distance > SNAP_MM:
            raise VesselSegError(f"A marked point is {distance:.0f} mm from any vessel; move it onto one.")
        # A click on the wall means the vessel, whose way out is as wide as its axis.
        for _ in range(CLIMBING_STEPS):
            nearest = max(tree.query_ball_point(points[nearest], 1.01 * mask.spacing.max()), key=depth.take)
        seeds.append(nearest)
    if set(seeds[: len(keep)]) & set(seeds[len(keep) :]):
        raise VesselSegError("A point to keep and one to remove are at the same place; move them apart.")

    # With all seeds tied to one root, the spanning tree of the widest contacts falls apart into a tree for each seed.
    first, second = voxels.adjacency(voxels.all).nonzero()
    narrowness = 1 + 1 / (np.minimum(depth[first], depth[second]) + 0.01 * np.maximum(depth[first], depth[second]))
    unique = np.unique(seeds)
    ends = np.r_[first, unique].astype(np.int32), np.r_[second, np.full(len(unique), count)].astype(np.int32)
    costs = sparse.csr_array((np.r_[narrowness, np.full(len(unique), 0.5)], ends), shape=(count + 1,) * 2)
    _, part = connected_components(minimum_spanning_tree(costs).tocsr()[:count, :count], directed=False)
    return voxels.as_mask(voxels.all[np.isin(part, part[seeds[: len(keep)]])])
