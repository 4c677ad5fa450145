"""Venous shapes that contrast fills and TOF hardly shows: sinuses that run out into the dura, and tangles."""

import numpy as np
from numpy.random import Generator

from .fields import chance, direction, log_uniform
from .scene import Block
from .vessels import Kind, Vessel, through, tube, wander, winding_path, with_branches


def with_wings(rng: Generator, path: np.ndarray, radius: float) -> list[Vessel]:
    """A channel whose corners taper into two or three thin sheets, as between the leaves of falx and tentorium."""
    along = np.gradient(path, axis=0)
    along /= np.linalg.norm(along, axis=1, keepdims=True) + 1e-9
    first = np.cross(along, direction(rng))
    first /= np.linalg.norm(first, axis=1, keepdims=True) + 1e-9
    count = rng.integers(2, 4)
    vessels = with_branches(rng, tube(rng, path, radius, Kind.VEIN), 1)
    for angle in 2 * np.pi * np.arange(count) / count + rng.normal(0, 0.25, count):
        outward = np.cos(angle) * first + np.sin(angle) * np.cross(along, first)
        reach = rng.uniform(0.6, 1.2) * np.exp(0.3 * wander(rng, len(path), 6))
        offset, thickness, edge = 0.0, radius, rng.uniform(0.4, 0.7)
        for _ in range(rng.integers(2, 8)):
            offset += 0.9 * thickness
            thickness = max(0.68 * thickness, edge)
            vessels.append(tube(rng, path + outward * reach * offset, thickness, Kind.VEIN))
    return vessels


def deep_veins(rng: Generator, block: Block) -> list[Vessel]:
    def course() -> np.ndarray:
        return through(winding_path(rng, direction(rng), 60, 5), block.somewhere(rng, 0.3))

    vessels = with_wings(rng, course(), log_uniform(rng, 0.7, 2.8)) if chance(rng, 0.3) else []
    if chance(rng, 0.25):  # vessels that twine and touch, as around the vein of Galen and in a plexus
        path, spread = course(), rng.uniform(0.8, 2.5)
        for _ in range(rng.integers(3, 7)):
            strand = path + spread * wander(rng, len(path), rng.uniform(3, 8), columns=3)
            vessels.append(tube(rng, strand, log_uniform(rng, 0.35, 1.4), Kind.VEIN))
    return vessels
