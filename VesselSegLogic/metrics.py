"""Agreement between a mask and a label on one grid.

Two empty masks agree fully. If only one is empty, overlaps are 0 and distances are infinite.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from .normalisation import bounding_box
from .pieces import NEIGHBOURS

Curve = tuple[np.ndarray, np.ndarray, np.ndarray]  # thresholds, falling, with the precision and recall at each


def dice(first: np.ndarray, second: np.ndarray) -> float:
    """Return the overlap of two masks' non-zero voxels."""
    total = np.count_nonzero(first) + np.count_nonzero(second)
    return float(2 * np.count_nonzero(np.logical_and(first, second)) / total) if total else 1.0


def all_metrics(
    mask: np.ndarray, label: np.ndarray, spacing: np.ndarray, curve: Curve | None = None
) -> dict[str, float]:
    """`spacing` is in mm along the arrays' axes. Without a `precision_recall` curve, the mask is its one point."""
    mask, label = mask != 0, label != 0
    _, precision, recall = curve or precision_recall(mask, label)
    voxels = mask.size
    box = bounding_box(mask | label)
    mask, label = np.pad(mask[box], 1), np.pad(label[box], 1)
    found, true, both = (int(np.count_nonzero(array)) for array in (mask, label, mask & label))
    is_blank = not found and not true

    def share(part: float, whole: float) -> float:
        return part / whole if whole else float(is_blank)

    hausdorff, hausdorff_95 = surface_distances(mask, label, spacing, (100, 95))
    return {
        "dice": share(2 * both, found + true),
        "iou": share(both, found + true - both),
        "precision": share(both, found),
        "recall": share(both, true),
        "specificity": 1 - (found - both) / max(voxels - true, 1),
        "pr_area": float(np.diff(recall, prepend=0) @ precision) if true else float(is_blank),
        "volume_difference_ml": (found - true) * float(np.prod(spacing)) / 1000,
        "volume_difference_percent": 100 * (found - true) / true if true else math.inf if found else 0.0,
        "hausdorff_mm": hausdorff,
        "hausdorff_95_mm": hausdorff_95,
        "cl_dice": cl_dice(mask, label),
        "pieces_error": abs(ndimage.label(mask, NEIGHBOURS)[1] - ndimage.label(label, NEIGHBOURS)[1]),
    }


def precision_recall(scores: np.ndarray, label: np.ndarray) -> Curve:
    """Return a point for each distinct score, at which the voxels with that score or more are the mask."""
    scored = np.flatnonzero(scores > 0)  # nearly all voxels score nothing, and need no sorting
    thresholds, level = np.unique(scores.ravel()[scored].astype(np.float64), return_inverse=True)
    taken = np.bincount(level)[::-1].cumsum()
    hits = np.bincount(level, label.ravel()[scored])[::-1].cumsum()
    thresholds, true = thresholds[::-1], np.count_nonzero(label)
    if len(scored) < scores.size:
        thresholds, taken, hits = np.append(thresholds, 0), np.append(taken, scores.size), np.append(hits, true)
    return thresholds, hits / taken, hits / max(true, 1)


def surface_distances(
    first: np.ndarray, second: np.ndarray, spacing: np.ndarray, percentiles: Sequence[float]
) -> list[float]:
    """Return percentiles of the distance from one surface's voxels to the other's, each in its worse direction."""
    from scipy.spatial import KDTree  # slow to import, and `dice` has no need of it

    if not first.any() or not second.any():
        return [math.inf if first.any() or second.any() else 0.0] * len(percentiles)
    one, other = _surface(first) * spacing, _surface(second) * spacing
    directed = [
        KDTree(to, balanced_tree=False).query(start, workers=-1)[0] for start, to in ((one, other), (other, one))
    ]
    return np.max([np.percentile(distances, percentiles) for distances in directed], axis=0).tolist()


def _surface(mask: np.ndarray) -> np.ndarray:
    """Return the indices, plus one, of the voxels that have a face to the outside."""
    padded = np.pad(mask, 1)
    voxels = np.flatnonzero(padded)
    faces = [sign * stride for stride in (padded[0].size, padded.shape[2], 1) for sign in (-1, 1)]
    is_inner = np.logical_and.reduce([padded.ravel()[voxels + face] for face in faces])
    return np.column_stack(np.unravel_index(voxels[~is_inner], padded.shape))


def centreline(mask: np.ndarray) -> np.ndarray:
    """Thin as published clDice figures do. A mask that this erases altogether is its own centreline."""
    from skimage.morphology import skeletonize

    thinned = skeletonize(mask) > 0
    return thinned if thinned.any() else mask


def cl_dice(mask: np.ndarray, label: np.ndarray) -> float:
    """Return the harmonic mean of the shares of each mask's centreline that lie in the other."""
    if not mask.any() or not label.any():
        return dice(mask, label)
    precision, recall = label[centreline(mask)].mean(), mask[centreline(label)].mean()
    return float(2 * precision * recall / (precision + recall)) if precision + recall else 0.0
