"""Make the demo's two scans: `python -m training.samples`. They are wholly synthetic, so they may be shipped."""

import numpy as np
from numpy.random import Generator

from VesselSegLogic.samples import sample_paths
from VesselSegLogic.scan import Scan
from VesselSegLogic.writing import write_image

from .simulation.fields import blur, mix, ramp, smooth_noise
from .simulation.render import render
from .simulation.vessels import Vessel, aneurysm, evenly_spaced, tube, with_branches, with_uneven_flow

SHAPE = (80, 112, 128)
SPACING = np.array([0.6, 0.5, 0.5])
BLUR_VOXELS = 0.6
# One side of a small circle of Willis: radius, then (z, y, x) in mm, with x from the midline.
ARTERIES = (
    (2.0, [(-2, 33, 17), (8, 31, 16), (10, 24, 11), (13, 17, 9), (19, 17, 8), (20, 24, 8), (25, 25, 11)]),
    (1.3, [(25, 25, 11), (26, 23, 19), (28, 26, 25), (36, 31, 25), (43, 40, 21)]),
    (1.0, [(25, 25, 11), (26, 21, 5), (28, 18, 1.8), (34, 11, 1.8), (42, 16, 2), (44, 30, 2)]),
    (0.55, [(20, 24, 8), (22, 30, 6), (24, 35, 6)]),
    (1.0, [(23, 35, 0), (24, 35, 6), (24, 40, 11), (26, 47, 10), (30, 52, 6)]),
    (1.3, [(-2, 44, 8), (4, 41, 4), (8, 38, 0), (16, 36, 0), (23, 35, 0)]),
)


def circle_of_willis(rng: Generator) -> list[Vessel]:
    vessels = []
    for side in (-1, 1):
        for radius, points in ARTERIES:
            path = evenly_spaced(np.array(points) * (1, 1, side) + (0, 0, SHAPE[2] * SPACING[2] / 2), 1.2)
            vessels += with_branches(rng, tube(rng, path, radius, taper=0.8), int(0.6 < radius < 2), spacing_mm=20)
    vessels.append(aneurysm(rng, vessels[1], 45, 6.0))
    return [vessel.part(vessel.radii > 0.3) for vessel in with_uneven_flow(rng, vessels, 0.3)]


def write_samples() -> None:
    rng = np.random.default_rng(2)
    lumen = render(rng, circle_of_willis(rng), SHAPE, SPACING)
    # A bony floor that the carotids pass through in canals.
    heights = (np.arange(SHAPE[0]) * SPACING[0]).astype(np.float32)[:, None, None]
    depth = np.minimum(4.5 - np.abs(heights - 5 + 1.2 * smooth_noise(rng, SHAPE, 14)), lumen.distance - 0.5)
    bone, marrow = ramp(depth / 0.5), ramp((depth - 1.1) / 0.5)
    matter, grain = np.tanh(2 * smooth_noise(rng, SHAPE, 5)), smooth_noise(rng, SHAPE, 0.9)
    appearances = {  # tissue, lumen, noise
        "tof": (mix(mix(100 + 7 * matter, 15, bone), 140 + 15 * grain, marrow), 100 + 550 * lumen.flow, 6),
        "cta": (mix(mix(36 + 5 * matter, 1300, bone), 300 + 140 * grain, marrow), 45 + 340 * lumen.flow, 9),
    }
    affine = np.diag([*SPACING[::-1], 1])
    truth = lumen.label(0.55 * np.hypot(BLUR_VOXELS, 12**-0.5)) > 0.5
    for modality, (tissue, blood, noise) in appearances.items():
        image = blur(mix(tissue, blood, lumen.fraction()), BLUR_VOXELS) + noise * smooth_noise(rng, SHAPE, 0.5)
        scan_path, truth_path = sample_paths(modality)
        write_image(Scan(np.rint(np.abs(image) if modality == "tof" else image).astype(np.int16), affine), scan_path)
        write_image(Scan(truth.astype(np.uint8), affine), truth_path)


if __name__ == "__main__":
    write_samples()
