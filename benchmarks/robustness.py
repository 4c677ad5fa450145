"""A real scan's result against itself: scanned otherwise, and computed without the shortcuts."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation

from VesselSegLogic import Scan, Segmentation, segment
from VesselSegLogic.analysis.centrelines import find_centrelines
from VesselSegLogic.analysis.voxels import values_at
from VesselSegLogic.cleanup import CERTAIN
from VesselSegLogic.grid import Box
from VesselSegLogic.inference import vessel_probability
from VesselSegLogic.metrics import dice
from VesselSegLogic.model import load_model
from VesselSegLogic.normalisation import brain_levels
from VesselSegLogic.weights import bundled_path

BLOCK_MM = 90
CROP_MM = 40
BORDER_MM = 5
WIDE_BRANCH_MM = 1.5


def around_circle_of_willis(mask: Scan, mm: float) -> Box:
    """It is where the vessels are densest in the middle of the head."""
    shape, size = mask.values.shape, np.minimum(np.rint(mm / mask.spacing).astype(int), mask.values.shape)
    density = ndimage.uniform_filter(mask.values[::2, ::2, ::2].astype(np.float32), np.rint(10 / mask.spacing))
    spans = ((0.25, 0.45), (0.35, 0.47), (0.47, 0.53))
    middle = tuple(slice(int(low * n), int(high * n)) for (low, high), n in zip(spans, density.shape, strict=True))
    centre = 2 * np.add(np.unravel_index(density[middle].argmax(), density[middle].shape), [s.start for s in middle])
    starts = np.clip(centre - size // 2, 0, shape - size)
    return tuple(slice(start, start + count) for start, count in zip(starts, size, strict=True))


def _moved(image: Scan, affine: np.ndarray, shape: tuple[int, ...], order: int) -> np.ndarray:
    mapping = np.linalg.solve(image.affine, affine)
    values = image.values.astype(np.float32)
    return ndimage.affine_transform(values, mapping[2::-1, 2::-1], mapping[2::-1, 3], shape, order=order, mode="mirror")


def _rescans(scan: Scan, modality: str) -> Iterator[tuple[str, Scan]]:
    shape, rng = scan.values.shape, np.random.default_rng(0)
    middle = np.array(shape[::-1]) / 2 - 0.5
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_rotvec([20, 15, 25], degrees=True).as_matrix()
    turn[:3, 3] = (np.eye(3) - turn[:3, :3]) @ (scan.affine @ [*middle, 1])[:3]
    yield "turned 35°", Scan(_moved(scan, turn @ scan.affine, shape, 3), turn @ scan.affine)
    for mm in (0.3, 1.0):
        affine = scan.affine @ np.diag([*mm / scan.spacing[::-1], 1])
        # A larger voxel averages what it holds.
        sigmas = np.sqrt(np.maximum(mm**2 - scan.spacing**2, 0) / 12) / scan.spacing
        smooth = Scan(ndimage.gaussian_filter(scan.values.astype(np.float32), sigmas), scan.affine)
        size = tuple(np.ceil(scan.spacing * shape / mm).astype(int))
        yield f"{mm:g} mm", Scan(_moved(smooth, affine, size, 1 if mm < 1 else 3), affine)
    noise = 0.1 * brain_levels(scan.values).scale if modality == "tof" else 15
    noisy = scan.values + rng.normal(0, noise, shape).astype(np.float32)
    yield "noisier", Scan(np.abs(noisy) if modality == "tof" else noisy, scan.affine)
    if modality == "tof":  # HU have no bias field
        slope = sum(np.ogrid[tuple(slice(-1, 1, count * 1j) for count in shape)]) / 3
        yield "40% bias", Scan((scan.values * (1 + 0.4 * slope)).astype(np.float32), scan.affine)


def _agreement(clean: Scan, found: Scan) -> float:
    """Dice on the clean grid, away from its border, of what in either mask is two voxels of the coarser grid wide."""
    shape, spacing, first = clean.values.shape, clean.spacing, clean.values > 0
    second = _moved(found, clean.affine, shape, 1) > 0.5
    cube = np.rint(2 * np.maximum(spacing, found.spacing) / spacing).astype(int)
    judged = ndimage.maximum_filter(ndimage.grey_opening(second, cube) | ndimage.grey_opening(first, cube), 3)
    offsets, radii = np.ogrid[tuple(slice(-1, 1, count * 1j) for count in shape)], spacing * shape / 2
    judged &= np.sqrt(sum((axis * mm) ** 2 for axis, mm in zip(offsets, radii, strict=True))) < radii.min() - BORDER_MM
    return dice(second & judged, first & judged)


def rescanned(scan: Scan, result: Segmentation) -> str:
    """Judge a block around the circle of Willis. In brackets: the clean result itself, only put on the other grid."""
    block = Scan(scan.values[around_circle_of_willis(Scan(result.mask, scan.affine), BLOCK_MM)], scan.affine)
    modality = result.modality.name
    clean = segment(block, modality=modality)
    mask = Scan(clean.mask, block.affine)
    probability = Scan(clean.probability * ndimage.maximum_filter(clean.mask, 3), block.affine)
    figures = []
    for name, changed in _rescans(block, modality):
        figures.append(f"{name} {_agreement(mask, Scan(segment(changed, modality=modality).mask, changed.affine)):.3f}")
        if not np.array_equal(changed.affine, block.affine):
            regridded = _moved(probability, changed.affine, changed.values.shape, 1) > CERTAIN * clean.rule.threshold
            figures[-1] += f" ({_agreement(mask, Scan(regridded, changed.affine)):.3f})"
    return ", ".join(figures)


def shortcuts(scan: Scan, result: Segmentation) -> str:
    """Set the default run, a region and a crop against one float32 pass over the whole head."""
    model = load_model(bundled_path(result.modality.name))
    probability = vessel_probability(scan, model, torch.device("cpu"), precision=torch.float32, tile_voxels=2**40)
    dense = Scan(result.rule.apply(probability, scan.voxel_mm3), scan.affine)
    near = Scan(ndimage.maximum_filter(result.mask, 3), scan.affine)
    branches = find_centrelines(dense).branches
    kept = [values_at(near, branch.points) for branch in branches]
    wide = [
        on.mean() > 0.5 for on, branch in zip(kept, branches, strict=True) if 2 * branch.radii.mean() >= WIDE_BRANCH_MM
    ]
    box = around_circle_of_willis(dense, CROP_MM)
    crop = segment(Scan(scan.values[box], scan.affine))
    return (
        f"Dice {dice(result.mask, dense.values):.4f}, centreline kept {np.concatenate(kept).mean():.4f}, "
        f"{sum(wide)} of {len(wide)} wide branches; "
        f"{CROP_MM} mm region {dice(segment(scan, region=box).mask[box], dense.values[box]):.3f}, "
        f"{CROP_MM} mm crop {dice(crop.mask, dense.values[box]):.3f} as {crop.modality}"
    )
