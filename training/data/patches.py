"""Patches from stored cases."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

from VesselSegLogic.model import ModelSettings
from VesselSegLogic.normalisation import NORMALISATIONS

from ..simulation.fields import blur, chance, smooth_noise
from ..simulation.scene import Emphasis, Patch, random_view, scanner_noise

LABEL_SCALE, IGNORED = 254, 255  # a stored label is the vessel's share of a working voxel, as a byte
ON_VESSEL_SHARE = 0.7  # of patches; the rest lie anywhere in the head
THIN_RADIUS_MM = 0.8


@dataclass(frozen=True)
class StoredCase:
    """`image.npy` and `label.npy` on the working grid, and `places.npy`: voxels in vessels, and in tissue."""

    folder: Path

    def patch(self, rng: Generator, shape: tuple[int, ...], settings: ModelSettings, emphasis: Emphasis) -> Patch:
        image, stored, places = (np.load(self.folder / f"{name}.npy", "r") for name in ("image", "label", "places"))
        centre = places[int(not chance(rng, ON_VESSEL_SHARE)), rng.integers(places.shape[1])]
        starts = np.clip(centre - rng.uniform(0.2, 0.8, 3) * shape, 0, np.maximum(np.subtract(image.shape, shape), 0))
        box = tuple(slice(start, start + size) for start, size in zip(starts.astype(int), shape, strict=True))
        beyond = [(0, size - present) for size, present in zip(shape, image[box].shape, strict=True)]
        crop = {
            "image": np.pad(image[box], beyond, constant_values=NORMALISATIONS[settings.normalisation].air),
            "stored": np.pad(stored[box], beyond),
        }
        image, stored = random_view(rng, crop, shape).values()
        known = stored != IGNORED
        label = stored * known / np.float32(LABEL_SCALE)
        weight = known * _emphasised(image, label, emphasis, float(np.mean(settings.spacing_mm)))
        return Patch(_rescanned(rng, image, settings.modality), label, weight)


def _rescanned(rng: Generator, image: np.ndarray, modality: str) -> np.ndarray:
    """Vary level and noise as one scanner does between patients."""
    noise = rng.uniform(0, 1) * chance(rng, 0.5) * scanner_noise(rng, image.shape)
    if modality == "cta":
        return image + rng.uniform(-0.15, 0.15) * np.maximum(image - 40, 0) + 10 * noise
    return image * np.exp(rng.normal(0, 0.08) + 0.05 * smooth_noise(rng, image.shape, 30)) + 0.05 * noise


def _emphasised(image: np.ndarray, label: np.ndarray, emphasis: Emphasis, voxel_mm: float) -> np.ndarray:
    """Return a stage's loss weights. What a simulation would not draw is left out of the loss instead."""

    def around_thinner_than(radius_mm: float) -> np.ndarray:
        sigma = radius_mm / 1.18 / voxel_mm  # a tube of that radius keeps half its value on the axis
        return (blur(label, 1) > 0.05) & (blur(blur(label, sigma) > 0.5, sigma + 1) < 0.02)

    weight = np.ones_like(label)
    if emphasis.thin_weight:
        weight += emphasis.thin_weight * around_thinner_than(THIN_RADIUS_MM)
    if emphasis.bone_weight:
        weight += emphasis.bone_weight * np.minimum(4 * blur((image > 400) & (label == 0), 2), 1) * (image > 110)
    if emphasis.smallest_radius_mm:
        weight *= ~around_thinner_than(emphasis.smallest_radius_mm)
    return weight
