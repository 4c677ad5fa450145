"""The BraVa arterial trees, traced from real TOF-MRA, as vessel shapes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from .fields import chance
from .vessels import STEP_MM, Vessel, evenly_spaced

LONGEST_TRUE_STEP_MM = 8.0  # a longer one is a slip in the tracing
SMALLEST_TRACED_RADIUS_MM = 0.31


@dataclass(frozen=True)
class Tree:
    """Rows of (z, y, x, radius), and for each row the number of its unbranched chain."""

    spheres: np.ndarray
    chains: np.ndarray


def tree_from_swc(table: np.ndarray) -> Tree:
    """Smooth the rows of an SWC file: id, artery, x, y, z, radius, parent."""
    nodes = table[:, 2:6].astype(float)
    nodes[:, 3] = np.maximum(nodes[:, 3], SMALLEST_TRACED_RADIUS_MM)
    row_of = {int(identifier): row for row, identifier in enumerate(table[:, 0])}
    paths: list[list[int]] = []
    for row, parent_id in enumerate(table[:, 6]):
        parent = row_of.get(int(parent_id))
        if parent is None or np.linalg.norm(nodes[row, :3] - nodes[parent, :3]) > LONGEST_TRUE_STEP_MM:
            continue
        if paths and paths[-1][-1] == parent:
            paths[-1].append(row)
        else:
            paths.append([parent, row])
    chains = [evenly_spaced(nodes[rows], smoothing_mm=0.7) for rows in paths]
    for chain in chains:  # the traced radii jump in steps of 0.3 mm
        chain[:, 3] = gaussian_filter1d(chain[:, 3], 3 / STEP_MM, mode="nearest")
    numbers = np.repeat(np.arange(len(chains), dtype=np.int16), [len(chain) for chain in chains])
    return Tree(np.concatenate(chains).astype(np.float32), numbers)


def traced_vessels(rng: Generator, trees: Sequence[Tree], point: np.ndarray, reach_mm: float) -> list[Vessel]:
    """Turn and scale one tree, put one of its arteries on `point`, and return what lies within reach."""
    tree = trees[int(rng.integers(len(trees)))]
    radii = tree.spheres[:, 3].astype(float)
    odds = radii ** (3 if chance(rng, 0.5) else 0)  # half the time, near the circle of Willis
    anchor = tree.spheres[rng.choice(len(radii), p=odds / odds.sum()), :3]
    offsets = Rotation.from_quat(rng.standard_normal(4)).apply(tree.spheres[:, :3] - anchor) * rng.uniform(0.75, 1.15)
    radii = radii ** rng.uniform(0.7, 1.1) * rng.uniform(0.8, 1.5)
    near = np.flatnonzero(np.abs(offsets).max(axis=1) < reach_mm)
    breaks = np.flatnonzero((np.diff(near) > 1) | (np.diff(tree.chains[near]) != 0)) + 1
    return [Vessel(point + offsets[rows], radii[rows], np.ones(len(rows))) for rows in np.split(near, breaks)]
