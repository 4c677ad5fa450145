"""Analytic vessels on any grid. Each shape returns its signed distance for rows of points, and its true figures."""

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from VesselSegLogic import Scan

OBLIQUE = Rotation.from_rotvec([0.5, 0.7, 0.2]).as_matrix()
GRIDS = {
    "isotropic": np.diag([0.5, 0.5, 0.5]),
    "anisotropic": np.diag([0.35, 0.35, 0.7]),
    "left-handed": OBLIQUE @ np.diag([0.5, 0.45, -0.6]),
}


def drawn(inside, axes, half_mm=27):
    """Return the mask of a function of points. The origin lies between voxels, so straight tubes have even widths."""
    size = 2 * np.rint(half_mm / np.linalg.norm(axes, axis=0)).astype(int)
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = axes, -axes @ (size - 1) / 2
    points = np.indices(size[::-1]).reshape(3, -1).T[:, ::-1] @ axes.T + affine[:3, 3]
    return Scan(inside(points).reshape(size[::-1]).astype(np.uint8), affine)


def rod(radius_at, length=40, axis=2):
    """A flat-ended rod through the origin."""
    return lambda p: (
        (np.abs(p[:, axis]) < length / 2) & (np.linalg.norm(np.delete(p, axis, 1), axis=1) < radius_at(p[:, axis]))
    )


def around(curve, radius):
    """A round-ended tube around a densely sampled curve."""
    return lambda points: KDTree(curve).query(points, distance_upper_bound=radius + 0.1)[0] < radius


def line(start, end):
    return np.linspace(start, end, 400)


def helix(turns=2, radius=8, pitch=14):
    angle = np.linspace(0, 2 * np.pi * turns, 2000)
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle), pitch * (angle / (2 * np.pi) - turns / 2)])


def length_of(curve):
    return np.linalg.norm(np.diff(curve, axis=0), axis=1).sum()


def traced_tree(path, spacing=0.5, least_radius=0.5):
    """Draw an SWC file's segments as they stand; return the mask and their total length."""
    table = np.loadtxt(path)
    row_of = {number: row for row, number in enumerate(table[:, 0])}
    pairs = np.array([(row, row_of[parent]) for row, parent in enumerate(table[:, 6]) if parent in row_of])
    ends = table[pairs][:, :, 2:6]
    lengths = np.linalg.norm(ends[:, 0, :3] - ends[:, 1, :3], axis=1)
    spheres = np.vstack([np.linspace(*pair, int(length / 0.2) + 2) for pair, length in zip(ends, lengths, strict=True)])
    centres, radii = (
        (spheres[:, :3] - spheres[:, :3].min(axis=0) + 6) / spacing,
        np.maximum(spheres[:, 3], least_radius) / spacing,
    )
    mask = np.zeros((centres.max(axis=0) + 14).astype(int), np.uint8)
    for reach in np.unique(np.ceil(radii)).astype(int):
        chosen = np.ceil(radii) == reach
        near = np.rint(centres[chosen, None]).astype(int) + np.indices((2 * reach + 1,) * 3).reshape(3, -1).T - reach
        mask[tuple(near[np.linalg.norm(near - centres[chosen, None], axis=2) <= radii[chosen, None]].T)] = 1
    return Scan(mask, np.diag([spacing] * 3 + [1])), lengths.sum()
