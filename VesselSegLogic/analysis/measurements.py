"""Figures for each branch and for the whole tree, or for each label of a region map."""

from dataclasses import dataclass

import numpy as np

from ..scan import Scan
from .centrelines import Branch, find_centrelines
from .curve import arc_lengths
from .voxels import Voxels, values_at

Row = dict[str, float | int | str | None]

RESOLVED_VOXELS = 2  # a radius under this many of the coarsest voxels is below resolution
REFERENCE_MM = 12.0  # the stretch on each side that a narrowing is compared with, or eight radii if that is longer
BRANCH_COLUMNS = (
    "branch",
    "region",
    "start_node",
    "end_node",
    "length_mm",
    "mean_radius_mm",
    "min_radius_mm",
    "max_radius_mm",
    "tortuosity",
    "narrowing_percent",
    "below_resolution",
)
TREE_COLUMNS = ("region", "volume_ml", "length_mm", "branches", "junctions", "pieces")


@dataclass(frozen=True, eq=False)
class Measurements:
    """`branch_rows` has a row of `BRANCH_COLUMNS` for each of `branches`, and `tree_rows` one for each region."""

    branches: list[Branch]
    branch_rows: list[Row]
    tree_rows: list[Row]

    def curves(self) -> tuple[np.ndarray, np.ndarray]:
        """Return rows of (L, P, S, radius) for one branch after another, and how many rows each has."""
        curves = [np.column_stack([branch.points, branch.radii]) for branch in self.branches]
        return np.vstack([np.empty((0, 4)), *curves]), np.array([len(curve) for curve in curves], int)


def measure(mask: Scan, region: Scan | None = None) -> Measurements:
    """Measure a mask's non-zero voxels. `region` may lie on any grid; each of its whole numbers above 0 is a region.

    Centrelines come from the whole mask and are then cut, so a region's edge makes no false ends.
    """
    voxels, centrelines = Voxels(mask), find_centrelines(mask)

    def labels_at(points: np.ndarray) -> np.ndarray:
        return np.rint(values_at(region, points)).astype(int) if region else np.ones(len(points), int)

    parts = [part for branch in centrelines.branches for part in _cut(branch, labels_at(branch.points))]
    rows: list[Row] = [
        {"branch": number, "region": label if region else "all"} | _branch_figures(branch, mask.spacing.max())
        for number, (label, branch) in enumerate(parts, 1)
    ]
    voxel_labels, junction_labels = labels_at(voxels.points(voxels.all)), labels_at(centrelines.junctions)
    trees: list[Row] = []
    for label in np.unique(np.rint(region.values[region.values > 0.5])).astype(int).tolist() if region else [1]:
        lengths = [arc_lengths(branch.points)[-1] for own, branch in parts if own == label]
        inside = voxels.all[voxel_labels == label]
        figures = (
            label if region else "all",
            round(len(inside) * mask.voxel_mm3 / 1000, 3),
            round(float(sum(lengths)), 1),
            len(lengths),
            int(np.count_nonzero(junction_labels == label)),
            len(np.unique(voxels.pieces(inside))),
        )
        trees.append(dict(zip(TREE_COLUMNS, figures, strict=True)))
    return Measurements([branch for _, branch in parts], rows, trees)


def _cut(branch: Branch, labels: np.ndarray) -> list[tuple[int, Branch]]:
    """Return the stretches that lie in one region each. An end made by the cut is node -1."""
    starts = np.flatnonzero(np.diff(labels, prepend=-1))
    parts = []
    for start, stop in zip(starts, [*starts[1:], len(labels)], strict=True):
        if labels[start] > 0 and stop - start > 1:
            own = slice(start, stop + 1)
            nodes = branch.nodes[0] if start == 0 else -1, branch.nodes[1] if stop == len(labels) else -1
            parts.append(
                (int(labels[start]), Branch(branch.points[own], branch.radii[own], branch.is_clear[own], nodes))
            )
    return parts


def _branch_figures(branch: Branch, voxel_mm: float) -> Row:
    along = arc_lengths(branch.points)
    clear = branch.is_clear if branch.is_clear.any() else slice(None)
    radii = branch.radii[clear]
    is_resolved = radii.mean() >= RESOLVED_VOXELS * voxel_mm
    narrowing = _narrowing(along[clear], radii) if is_resolved else None
    return {
        "start_node": branch.nodes[0],
        "end_node": branch.nodes[1],
        "length_mm": round(float(along[-1]), 2),
        "mean_radius_mm": round(float(radii.mean()), 3),
        "min_radius_mm": round(float(radii.min()), 3),
        "max_radius_mm": round(float(radii.max()), 3),
        "tortuosity": round(_tortuosity(branch.points, along[-1]), 3),
        "narrowing_percent": None if narrowing is None else round(100 * narrowing, 1),
        "below_resolution": "no" if is_resolved else "yes",
    }


def _tortuosity(points: np.ndarray, length: float) -> float:
    """Length over the distance between the ends. A loop has none, so it is out to its farthest point and back."""
    distances = np.linalg.norm(points - points[0], axis=1)
    direct = distances[-1] if distances[-1] > 1e-6 else 2 * distances.max()
    return float(length / direct) if direct else 1.0


def _narrowing(along: np.ndarray, radii: np.ndarray) -> float | None:
    """The greatest loss of diameter against the narrower of the two sides, so that a taper or a sac reads as none."""
    if along[-1] - along[0] < 4 * radii.mean():
        return None
    reach, worst = max(REFERENCE_MM, 8 * radii.mean()), 0.0
    for dip in np.flatnonzero((radii[1:-1] <= radii[:-2]) & (radii[1:-1] < radii[2:])) + 1:
        first, last = np.searchsorted(along, [along[dip] - reach, along[dip] + reach])
        reference = min(np.percentile(side, 70) for side in (radii[first:dip], radii[dip + 1 : last + 1]))
        worst = max(worst, float(1 - radii[dip] / reference))
    return worst
