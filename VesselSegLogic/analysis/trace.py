"""Tracing a missed vessel between two points, through the image and the network's probability."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.graph import MCP_Geometric

from ..cleanup import CERTAIN
from ..errors import VesselSegError
from ..grid import Box
from ..modality import decide_modality
from ..pieces import NEIGHBOURS
from ..scan import Scan
from .curve import arc_lengths
from .voxels import to_indices, to_patient

LONGEST_MM = 60.0
MARGIN_MM = 9.0  # how far the path may stray from the box of its two ends
SNAP_MM = 1.2
LONGEST_GAP_MM = 2.0
WIDEST_RADIUS_MM = 4.0
BONE_HU = 750


class NoContrastError(VesselSegError):
    """The path is interrupted, most of all at the point `place`."""

    def __init__(self, length_mm: float, place: np.ndarray) -> None:
        where = ", ".join(f"{value:.1f}" for value in place)
        super().__init__(
            f"{length_mm:.1f} mm of the path have no contrast, around LPS ({where}), so nothing was added; "
            "the vessel may be occluded there, or a point may lie beside it."
        )
        self.place = place


@dataclass(frozen=True, eq=False)
class Trace:
    """The traced lumen is `mask`, within the scan's `box`."""

    box: Box
    mask: np.ndarray


def trace(
    scan: Scan, start: np.ndarray, end: np.ndarray, probability: np.ndarray | None = None, modality: str = "auto"
) -> Trace:
    """Find the vessel between two points, out to half its local contrast. Raise `NoContrastError` at a gap."""
    ends, spacing = to_indices(scan.affine, np.array([start, end], float)), scan.spacing
    if (ends < -0.5).any() or (ends > np.array(scan.values.shape) - 0.5).any():
        raise VesselSegError("A point lies outside the scan; place both on the vessel.")
    if np.linalg.norm(np.subtract(end, start)) > LONGEST_MM:
        raise VesselSegError(f"The points are over {LONGEST_MM:g} mm apart; trace the vessel in shorter parts.")
    corner = np.maximum(ends.min(axis=0) - MARGIN_MM / spacing, 0).astype(int)
    box = tuple(map(slice, corner.tolist(), (ends.max(axis=0) + MARGIN_MM / spacing + 1).astype(int).tolist()))
    kind = decide_modality(scan, modality)
    values = scan.values[box].astype(np.float32) - kind.hu_offset
    likely = np.zeros_like(values) if probability is None else probability[box] / np.float32(CERTAIN)
    is_bone = np.zeros(values.shape, bool)
    if kind.name == "cta":  # with the rim that blur gives it, which is as bright as a vessel
        is_bone = ndimage.maximum_filter(values > BONE_HU, 2 * np.ceil(0.8 / spacing).astype(int) + 1) & (likely < 0.5)
    soft = values[(values > -30) & (values < 100)] if kind.name == "cta" else values[values > 0.4 * values.mean()]
    tissue = np.median(soft) if soft.size else values.min()
    excess = np.where(is_bone, 0, values - tissue)
    smooth = ndimage.gaussian_filter(excess, 0.5)

    first, last = (_snapped(smooth, index - corner, spacing) for index in ends)
    noise = 1.05 * np.median(np.abs(smooth[..., 3:] - smooth[..., :-3]))  # a robust standard deviation
    level = max(min(smooth[first], smooth[last]), 3 * noise, 1e-6)
    evidence = np.clip(smooth / level, 0, 1.5) + likely
    search = MCP_Geometric(1 / (0.02 + evidence**2), sampling=spacing.tolist())
    search.find_costs([first], [last])
    path = np.array(search.traceback(last))
    on_path = tuple(path.T)
    _check_contrast(
        (smooth[on_path] > max(0.35 * level, 2.5 * noise)) | (likely[on_path] > 0.5),
        to_patient(scan.affine, path + corner),
    )
    return Trace(box, _lumen(excess, path, spacing))


def _snapped(image: np.ndarray, index: np.ndarray, spacing: np.ndarray) -> tuple[int, ...]:
    middle, reach = np.clip(np.rint(index).astype(int), 0, np.array(image.shape) - 1), (SNAP_MM / spacing).astype(int)
    low = np.maximum(middle - reach, 0)
    near = image[tuple(map(slice, low, middle + reach + 1))]
    return tuple((low + np.unravel_index(near.argmax(), near.shape)).tolist())


def _check_contrast(has_contrast: np.ndarray, points: np.ndarray) -> None:
    steps = np.gradient(arc_lengths(points)) if len(points) > 1 else np.zeros(1)
    gaps, _ = ndimage.label(~has_contrast)
    lengths = np.bincount(gaps, steps * ~has_contrast)
    if lengths.sum() > LONGEST_GAP_MM:
        raise NoContrastError(lengths.sum(), points[gaps == lengths.argmax()].mean(axis=0))


def _lumen(excess: np.ndarray, path: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Take what is above half the axis's contrast, but no further out than the vessel's own walls."""
    mask = np.zeros(excess.shape, bool)
    mask[tuple(path.T)] = True
    around = np.argwhere(ndimage.maximum_filter(mask, 2 * (WIDEST_RADIUS_MM / spacing).astype(int) + 1))
    distance, nearest = KDTree(path * spacing).query(around * spacing)
    peak = ndimage.gaussian_filter1d(ndimage.maximum_filter(excess, 3)[tuple(path.T)], 2)
    is_bright = excess[tuple(around.T)] > 0.5 * peak[nearest]
    wall = np.full(len(path), WIDEST_RADIUS_MM)
    np.minimum.at(wall, nearest[~is_bright], distance[~is_bright])
    inside = is_bright & (distance <= 1.3 * ndimage.median_filter(wall, 7)[nearest] + spacing.min())
    mask[tuple(around[inside].T)] = True
    pieces, _ = ndimage.label(mask, NEIGHBOURS)
    return pieces == pieces[tuple(path[0])]
