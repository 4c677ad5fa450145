"""Sacs drawn onto the real arteries of a clinical TOF, each judged in a 40 mm crop as a scan of its own."""

import itertools
from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from VesselSegLogic import Scan
from VesselSegLogic.normalisation import brain_levels

from .drawn import blurred
from .lesions import Segmenter, coverage_figures
from .robustness import CROP_MM, around_circle_of_willis

DIAMETERS_MM = (2.2, 3, 5, 8, 14)
FLOWS = ("bright", "dim", "faint", "dark core", "jet")
ARTERY_BRAINS = 3.0


def grafted(scan: Scan, repeats: int) -> Iterator[tuple[str, Scan, np.ndarray]]:
    """Yield the kind of flow, the crop in multiples of brain, and the sac without the arteries that it overlaps."""
    brains, spacing = scan.values / np.float32(brain_levels(scan.values).scale), scan.spacing
    arteries, half = brains > ARTERY_BRAINS, np.rint(CROP_MM / 2 / spacing).astype(int)
    box = around_circle_of_willis(Scan(arteries, scan.affine), 70)
    depth = ndimage.distance_transform_edt(arteries[box], spacing)
    axes = np.argwhere((depth > 1) & (depth == ndimage.maximum_filter(depth, 3)))
    offsets = ((np.moveaxis(np.indices(2 * half), 0, -1) - half) * spacing).astype(np.float32)
    from_middle = np.linalg.norm(offsets, axis=-1)

    for seed, (_, kind, diameter) in enumerate(itertools.product(range(repeats), FLOWS, DIAMETERS_MM)):
        rng, radius = np.random.default_rng(seed), diameter / 2
        while True:
            axis, out = rng.choice(axes), rng.standard_normal(3)
            out /= np.linalg.norm(out)
            parent = axis + [part.start for part in box]
            middle = np.rint(parent + out * (depth[tuple(axis)] + radius * rng.uniform(0.5, 0.9)) / spacing).astype(int)
            crop = tuple(map(slice, middle - half, middle + half))
            if brains[crop].shape == from_middle.shape and arteries[crop][from_middle < radius].mean() < 0.15:
                break
        lumps, swirl = (
            _texture(rng, from_middle.shape, max(mm, 0.6) / spacing) for mm in (radius / 2 + 0.4, radius / 4)
        )
        outwards = from_middle * (1 + 0.08 * lumps) / radius
        flow = {
            "bright": rng.uniform(0.75, 1) + 0.05 * swirl,
            "dim": rng.uniform(0.3, 0.45) * (1 + 0.15 * swirl),
            "faint": rng.uniform(0.14, 0.22) * (1 + 0.2 * swirl),
            "dark core": np.clip(0.6 * outwards**2 + 0.06 * swirl, 0.02, 1),
            "jet": np.clip(0.35 - 0.35 * (offsets @ out) / radius + 0.12 * swirl, 0.08, 1),
        }[kind]
        sac, tissue = 1 + (brains[tuple(parent)] - 1) * flow + rng.normal(0, 0.15, flow.shape), brains[crop]
        sac = np.where(ndimage.maximum_filter(arteries[crop], 3), np.maximum(sac, tissue), sac)
        share = np.clip(0.5 + radius * (1 - outwards) / spacing.mean(), 0, 1)
        image = tissue * (1 - blurred(share, spacing)) + blurred(share * sac, spacing)
        yield kind, Scan(image.astype(np.float32), scan.affine), (outwards < 1) & ~arteries[crop]


def graft_figures(scan: Scan, segment: Segmenter, repeats: int) -> str:
    cases = [(kind, segment(crop)[sac].mean()) for kind, crop, sac in grafted(scan, repeats)]
    kinds, covered = map(np.array, zip(*cases, strict=True))
    means = ", ".join(f"{kind} {covered[kinds == kind].mean():.2f}" for kind in FLOWS)
    return f"{coverage_figures(covered)}; mean {means}"


def _texture(rng: np.random.Generator, shape: tuple[int, ...], sigma: np.ndarray) -> np.ndarray:
    noise = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), sigma, mode="wrap")
    return noise / noise.std()
