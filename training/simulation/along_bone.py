"""Vessels that follow a bone's surface: sinuses, cortical veins and the carotid beside the sphenoid."""

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree

from .fields import blur, chance, direction, log_uniform
from .scene import Block
from .veins import with_wings
from .vessels import Vessel, artery_or_vein, evenly_spaced, sinus, tube, with_branches, with_disease

STRIDE_MM = 2.0
STRIDES = 22  # each way from the start


def vessels_along_bone(rng: Generator, hu: np.ndarray, block: Block) -> list[Vessel]:
    coarse = hu[::2, ::2, ::2]
    nearness = blur(coarse > 300, 1.5)
    soft = (coarse > -20) & (coarse < 120)
    touching, close = (
        np.argwhere(soft & (nearness > low) & (nearness < high)) * 2 * block.spacing
        for low, high in ((0.18, 0.6), (0.04, 0.25))
    )
    if min(len(touching), len(close)) < 200:
        return []
    on_bone, near_bone = KDTree(touching), KDTree(close)
    vessels = []
    if chance(rng, 0.45):
        if chance(rng, 0.5):
            vessels += sinus(rng, _walk(rng, on_bone, 0.12), rng.uniform(1.5, 5))
        else:
            vessels += with_wings(rng, _walk(rng, near_bone, 0.08), rng.uniform(1.3, 3.5))
    if chance(rng, 0.3):
        path = _walk(rng, near_bone, 0.35)
        artery = with_branches(rng, tube(rng, path, rng.uniform(1.2, 2.7)), 1, spacing_mm=50)
        vessels += with_disease(rng, artery, path[len(path) // 2], aneurysm_share=0.3)
    for _ in range(rng.poisson(1.5)):
        vein = tube(rng, _walk(rng, near_bone, 0.3), log_uniform(rng, 0.3, 1.4), artery_or_vein(rng))
        vessels += with_branches(rng, vein, 1, spacing_mm=50)
    return vessels


def _walk(rng: Generator, surface: KDTree, restlessness: float) -> np.ndarray:
    """Return a centreline that keeps to a cloud of points, and runs straight on where the cloud ends."""
    start = surface.data[rng.integers(surface.n)]
    neighbours = surface.data[surface.query(start, k=40)[1]]
    tangents = np.linalg.svd(neighbours - neighbours.mean(axis=0), full_matrices=False)[2][:2]
    first_heading = direction(rng)[:2] @ tangents
    halves = []
    for heading in (first_heading, -first_heading):
        points = [start]
        for _ in range(STRIDES):
            heading = heading / np.linalg.norm(heading)
            ahead = points[-1] + STRIDE_MM * heading
            distances, nearest = surface.query(ahead, k=4)
            if distances[0] < 0.8 * STRIDE_MM:
                ahead = (ahead + surface.data[nearest].mean(axis=0)) / 2
            heading = heading + (ahead - points[-1]) + rng.normal(0, restlessness * STRIDE_MM, 3)
            points.append(ahead)
        halves.append(points)
    return evenly_spaced(np.array(halves[0][:0:-1] + halves[1]), smoothing_mm=2.0)
