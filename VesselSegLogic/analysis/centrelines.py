"""Smooth, sub-voxel centrelines with radii, for a whole mask and with no seed points.

The skeleton gives the topology. Each voxel of the mask then counts towards the nearest point of a centreline.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from ..scan import Scan
from .curve import Curve
from .graph import Graph
from .thinning import skeleton
from .voxels import Voxels


@dataclass(frozen=True, eq=False)
class Branch:
    """A centreline between two nodes, each a junction or a free end; in a loop they are the same.

    `is_clear` marks the points away from junctions and ends, where the radius is that of this branch alone.
    """

    points: np.ndarray
    radii: np.ndarray
    is_clear: np.ndarray
    nodes: tuple[int, int]


@dataclass(frozen=True, eq=False)
class Centrelines:
    branches: list[Branch]
    junctions: np.ndarray  # rows of points


def find_centrelines(mask: Scan) -> Centrelines:
    voxels = Voxels(mask)
    if not len(voxels.all):
        return Centrelines([], np.empty((0, 3)))
    graph = Graph(voxels, skeleton(voxels))
    curves = [Curve(graph, path, mask) for path in graph.paths]
    junctions = graph.nodes[[node for node in graph.paths_at if graph.degree(node) > 2], :3]
    if not curves:
        return Centrelines([], junctions)
    lumen = voxels.points(voxels.all)
    lumen = lumen[_in_pieces_with_curves(voxels, lumen, curves)]
    for step in (Curve.centre, Curve.measure):
        sizes = np.cumsum([len(curve.points) for curve in curves])
        nearest = KDTree(np.vstack([curve.points for curve in curves])).query(lumen, workers=-1)[1]
        order = np.argsort(nearest)
        for curve, first, own in zip(
            curves, [0, *sizes], np.split(order, np.searchsorted(nearest[order], sizes)), strict=False
        ):
            step(curve, lumen[own], nearest[own] - first)
    return Centrelines([Branch(curve.points, curve.radii, curve.is_clear, curve.nodes) for curve in curves], junctions)


def _in_pieces_with_curves(voxels: Voxels, lumen: np.ndarray, curves: list[Curve]) -> np.ndarray:
    """A speck or a ball has no centreline, and its voxels must not swell another piece's."""
    piece = voxels.pieces(voxels.all)
    starts = [curve.points[0] for curve in curves]
    return np.isin(piece, piece[KDTree(lumen, balanced_tree=False, compact_nodes=False).query(starts)[1]])
