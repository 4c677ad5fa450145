"""What many tests need: scans moved about, and masks compared in patient space."""

from pathlib import Path

import numpy as np
from scipy import ndimage

from VesselSegLogic import Scan
from VesselSegLogic.metrics import dice

CHECKOUT = Path(__file__).resolve().parent.parent


def cropped(scan, box):
    shift = np.eye(4)
    shift[:3, 3] = [part.start or 0 for part in box[::-1]]
    return Scan(scan.values[box].copy(), scan.affine @ shift)


def with_values(scan, values):
    return Scan(values, scan.affine)


def reordered(scan, order, flips):
    """The same voxels in the same places, stored along other axes."""
    change = np.eye(4)
    change[:3, :3] = np.eye(3)[:, [2 - axis for axis in order[::-1]]]
    values, affine = scan.values.transpose(order), scan.affine @ change
    for axis in flips:
        flip = np.eye(4)
        flip[2 - axis, 2 - axis], flip[2 - axis, 3] = -1, values.shape[axis] - 1
        values, affine = np.flip(values, axis), affine @ flip
    return Scan(np.ascontiguousarray(values), affine)


def resampled(scan, affine, shape, order=1, outside=None):
    """The scan's values on another grid."""
    mapping = np.linalg.inv(scan.affine) @ affine
    edges = {"mode": "nearest"} if outside is None else {"mode": "grid-constant", "cval": outside}
    values = scan.values.astype(np.float32)
    return ndimage.affine_transform(values, mapping[2::-1, 2::-1], mapping[2::-1, 3], shape, order=order, **edges)


def agreement(result, reference):
    """Dice of two results in patient space, on the reference's grid."""
    moved = resampled(Scan(result.mask, result.affine), reference.affine, reference.mask.shape, outside=0)
    return dice(moved > 0.5, reference.mask)
