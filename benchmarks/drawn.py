"""Scans with exact truth: real vessel anatomy drawn into a real head that was not trained on.

This shares no code with the training simulator, so that a fault in one does not hide in the other.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage

from training.partial_labels import label_by_rule
from VesselSegLogic import Scan
from VesselSegLogic.normalisation import bounding_box, brain_levels

LAST_ARTERY = 34  # TopBrain's higher labels are veins
BLUR_MM = 0.35
CTA_HU = (400, 570)


@dataclass(frozen=True)
class Drawn:
    scan: Scan
    truth: np.ndarray


def blurred(image: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Blur as a scanner does; thick slices blur more."""
    return ndimage.gaussian_filter(image, np.maximum(BLUR_MM, 0.4 * spacing) / spacing)


def without_its_vessels(tof: Scan) -> Scan:
    """Return a TOF in multiples of brain, with all that might be vessel painted over by the tissue around it."""
    brains = tof.values / np.float32(brain_levels(tof.values).scale)
    clear = (label_by_rule(brains) == 0).astype(np.float32)
    around = ndimage.gaussian_filter(brains * clear, 3) / np.maximum(ndimage.gaussian_filter(clear, 3), 1e-6)
    paint = np.minimum(around, 1.3) + np.random.default_rng(0).normal(0, 0.06, brains.shape).astype(np.float32)
    return Scan(np.where(clear, brains, paint), tof.affine)


def draw_tof(labels: Scan, head: Scan, spacing: tuple[float, ...], seed: int) -> Drawn:
    """Draw the arteries, unclipped: trunks 5 to 9 times as bright as brain, thin branches dimmer."""
    rng = np.random.default_rng(seed)
    shape = tuple(np.rint(head.spacing * head.values.shape / spacing).astype(int))
    arteries = (labels.values > 0) & (labels.values <= LAST_ARTERY)
    fraction = _placed(arteries, labels, shape, np.array(spacing), _brain_top(head, head.values > 0.7))
    box = tuple(slice(max(part.start - 12, 0), part.stop + 12) for part in bounding_box(fraction > 0.5))
    tissue, fraction = _resized(head.values, shape)[box], fraction[box]
    thickness = ndimage.gaussian_filter(fraction, 1.5 / np.array(spacing)) / (fraction.mean() + 0.45)
    brightness = 1 + rng.uniform(4, 8) * np.clip(0.35 + thickness, 0, 1)
    image = tissue + blurred(fraction * (brightness - tissue), np.array(spacing))
    image = np.abs(image + rng.normal(0, 0.05, image.shape)).astype(np.float32)
    return Drawn(Scan(image, np.diag([*spacing[::-1], 1])), fraction > 0.5)


def draw_cta(labels: Scan, plain: Scan, seed: int) -> Drawn:
    """Draw arteries and veins within `CTA_HU`, over whatever lies there, bone included."""
    hu = plain.values.astype(np.float32)
    soft = np.abs(ndimage.uniform_filter(hu, 3) - 35) < 45
    top = _best_fit(labels, soft, plain.spacing, _brain_top(plain, soft))
    fraction = _placed(labels.values > 0, labels, hu.shape, plain.spacing, top)
    image = hu + blurred(fraction, plain.spacing) * (np.float32(np.random.default_rng(seed).uniform(*CTA_HU)) - hu)
    return Drawn(Scan(image, plain.affine), fraction > 0.5)


def _resized(volume: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    tensor = torch.from_numpy(volume.astype(np.float32))[None, None]
    return torch.nn.functional.interpolate(tensor, shape, mode="trilinear")[0, 0].numpy()


def _brain_top(head: Scan, soft: np.ndarray) -> np.ndarray:
    """Return, in mm, the point over the brain's centre that is level with its top."""
    pieces, _ = ndimage.label(ndimage.minimum_filter(soft[::2, ::2, ::2], 5))
    brain = np.argwhere(pieces == np.bincount(pieces.ravel())[1:].argmax() + 1) * 2 * head.spacing
    upper = brain[brain[:, 0] > brain[:, 0].max() - 70]
    return np.array([upper[:, 0].max(), *(upper[:, 1:].min(axis=0) + upper[:, 1:].max(axis=0)) / 2])


def _best_fit(labels: Scan, soft: np.ndarray, spacing: np.ndarray, top: np.ndarray) -> np.ndarray:
    """Move another person's vessels by up to 15 mm, so that as few as possible lie in this one's bone or air."""
    offsets = (np.argwhere(labels.values > 0)[::20] - _anchor(labels)) * labels.spacing
    tops = top + np.mgrid[-15:1:3, -15:16:3, -15:16:3].reshape(3, -1).T
    return max(tops, key=lambda at: ndimage.map_coordinates(soft, ((offsets + at) / spacing).T, order=0).sum())


def _anchor(labels: Scan) -> np.ndarray:
    z, y, x = bounding_box(labels.values > 0)
    return np.array([z.stop, (y.start + y.stop) / 2, (x.start + x.stop) / 2])


def _placed(mask: np.ndarray, labels: Scan, shape: tuple[int, ...], spacing: np.ndarray, top: np.ndarray) -> np.ndarray:
    """Return the mask's share of each voxel of a grid, with the top of the labelled vessels at `top`."""
    return ndimage.affine_transform(
        mask.astype(np.float32), spacing / labels.spacing, _anchor(labels) - top / labels.spacing, shape, order=1
    )
