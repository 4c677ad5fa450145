"""Partial labels for real TOF scans that have none: what is certain either way, and the rest left out of the loss.

The scans are clipped at about twice brain, so they show where vessels are but not how wide. Only a vessel's
core is labelled, and its edge is left unknown.
"""

import itertools

import numpy as np
from scipy import ndimage
from skimage.morphology import skeletonize

from VesselSegLogic.pieces import Pieces

from .simulation.fields import blur

BACKGROUND, VESSEL, UNKNOWN = 0, 1, 2
SMALLEST_TREE_VOXELS = 300


def label_by_rule(brains: np.ndarray) -> np.ndarray:
    """Label a scan in multiples of brain from its ridges and its saturated voxels."""
    smooth = blur(brains, 0.6)
    lines = _line_strength(brains)
    cranium = _cranium(brains)
    saturated = smooth > 0.95 * brains.max()
    brain = cranium & (smooth > 0.68)
    brain_level = blur(brains * brain, 10) / np.maximum(blur(brain, 10), 1e-3)
    near_line = ndimage.maximum_filter(lines > 0.13, 5)

    # Fat saturates too, and has ridges, so outside the cranium much more evidence is needed.
    likely = np.where(cranium, (lines > 0.055) | saturated, saturated & near_line)
    sure = Pieces.of(likely).with_seeds(saturated & (lines > 0.16), 60)
    bright_pools = cranium & (blur(brains, 1.3) > 1.25 * brain_level)  # slow sinuses, with no ridge
    possible = np.where(cranium, lines > 0.033, (lines > 0.09) & (smooth > 1.7)) | bright_pools | sure
    return _labels(sure, Pieces.of(possible).with_seeds((lines > 0.048) | bright_pools, 18))


def relabelled(labels: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Add the centrelines of a model's tree, where the rule also saw a vessel but could not be sure of it."""
    tree = Pieces.of(mask).with_seeds(labels == VESSEL, SMALLEST_TREE_VOXELS)
    return np.where(skeletonize(tree) & (labels == UNKNOWN), np.uint8(VESSEL), labels)


def _labels(sure: np.ndarray, possible: np.ndarray) -> np.ndarray:
    labels = np.where(ndimage.maximum_filter(possible | sure, 3), UNKNOWN, BACKGROUND).astype(np.uint8)
    labels[ndimage.binary_erosion(sure) | skeletonize(sure)] = VESSEL
    return labels


def _line_strength(brains: np.ndarray) -> np.ndarray:
    """Return the weaker curvature across a bright line, less its curvature along; sheets and edges give little."""
    smooth = blur(brains, 1.0)
    points = np.argwhere((smooth - blur(brains, 2.0) > 0.02)[1:-1, 1:-1, 1:-1]) + 1
    values = smooth.ravel()
    centres = np.ravel_multi_index(tuple(points.T), smooth.shape)
    strides = np.array(smooth.strides) // smooth.itemsize
    hessian = np.empty((len(points), 3, 3), np.float32)
    for (row, a), (column, b) in itertools.product(enumerate(strides), repeat=2):
        if row == column:
            hessian[:, row, row] = values[centres + a] + values[centres - a] - 2 * values[centres]
        else:
            corners = values[centres + a + b] + values[centres - a - b]
            hessian[:, row, column] = (corners - values[centres + a - b] - values[centres - a + b]) / 4
    _, across, along = np.linalg.eigvalsh(hessian).T
    strength = np.zeros_like(smooth)
    strength.ravel()[centres] = -across - 0.5 * np.abs(along)
    return strength


def _cranium(brains: np.ndarray) -> np.ndarray:
    """Return the brain with the vessels on it: the largest body that the dark skull cuts off from the scalp."""
    tissue = blur(brains, 1.0)[::2, ::2, ::2] > 0.68
    pieces, _ = ndimage.label(ndimage.distance_transform_edt(ndimage.binary_closing(tissue)) > 6)
    core = pieces == np.bincount(pieces.ravel())[1:].argmax() + 1
    closed = ndimage.distance_transform_edt(ndimage.distance_transform_edt(~core) < 14) > 5.5
    return closed[np.ix_(*(np.arange(size) // 2 for size in brains.shape))]
