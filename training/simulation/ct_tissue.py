"""Synthetic CT tissue, and everything in a head CT that is as dense as a vessel without being one. Values are HU."""

import numpy as np
from numpy.random import Generator

from .fields import blur, chance, log_uniform, mix, plane, ramp, smooth_noise, wavy_surface
from .real_ct import Tissue
from .scene import Block

AIR = -1000.0
METAL = 3071.0


def synthetic_tissue(rng: Generator, block: Block) -> Tissue:
    """Soft tissue around a piece of vault or a tangle of skull base, with cortex, marrow, thin plates and air."""
    shape = block.shape
    hu = rng.uniform(25, 50) + 5 * np.tanh(2 * smooth_noise(rng, shape, 4))
    hu = mix(hu, 8.0, ramp(4 * (smooth_noise(rng, shape, rng.uniform(3, 8, 3)) - 1.2)))
    if chance(rng, 0.35):
        beyond = plane(rng, shape) + rng.uniform(1, 6) * smooth_noise(rng, shape, 22)
        thickness = rng.uniform(2, 9) * (1 + 0.2 * smooth_noise(rng, shape, 12))
        depth = thickness - np.abs(beyond)
        hu = mix(hu, -80.0, ramp(beyond - thickness - rng.uniform(1, 6)) * ramp(thickness + 10 - beyond))
        hu = mix(hu, AIR, ramp(beyond - thickness - rng.uniform(12, 20)))
    else:
        side = wavy_surface(rng, shape, rng.uniform(7, 14))
        fat = ramp(3 * (smooth_noise(rng, shape, rng.uniform(2, 8, 3)) - rng.uniform(-0.5, 2.5)))
        hu = mix(hu, rng.uniform(-110, -50), fat * ramp(side))
        hu = mix(hu, AIR, ramp(side - rng.uniform(1, 3)) * ramp(8 * (smooth_noise(rng, shape, 14) - 0.5)))
        plate = ramp(rng.uniform(0, 0.9) - np.abs(side)) * ramp(2 * smooth_noise(rng, shape, 9) + rng.uniform(-1, 2))
        hu = mix(hu, rng.uniform(350, 1300), plate)
        depth = wavy_surface(rng, shape, rng.uniform(6, 13)) - rng.uniform(0.5, 6)
    cortex = log_uniform(rng, 0.8, 4) * np.exp(0.35 * smooth_noise(rng, shape, 6))
    marrow = ramp(depth - cortex)
    hu = mix(hu, rng.uniform(800, 1800) * (1 + 0.12 * smooth_noise(rng, shape, 4)), ramp(depth))
    hu = mix(hu, rng.uniform(150, 650) + 90 * smooth_noise(rng, shape, rng.uniform(2, 5)), marrow)
    if chance(rng, 0.2):  # mastoid cells
        hu = mix(hu, AIR, marrow * ramp(np.abs(wavy_surface(rng, shape, 3)) - 0.7))
    return Tissue(hu, marrow)


def with_bony_process(rng: Generator, tissue: Tissue, block: Block) -> Tissue:
    """Add a knob or rod like the jaw's condyle: even marrow in a shell, and so very like an artery in its canal."""
    radii = np.array([rng.uniform(2, 4.5), rng.uniform(3, 7), rng.uniform(7, 22)])
    depth = block.ellipsoid(rng, radii, spread=0.25) * float(radii[0]) * 2
    depth += 0.8 * smooth_noise(rng, block.shape, 6)
    inside = ramp(depth - rng.uniform(1, 3))
    hu = mix(tissue.hu, np.maximum(tissue.hu, rng.uniform(700, 1500)), ramp(depth))
    hu = mix(hu, rng.uniform(250, 620) + 45 * smooth_noise(rng, block.shape, 2), inside)
    return Tissue(hu, np.maximum(tissue.marrow, inside))


def with_turbinates(rng: Generator, tissue: Tissue) -> Tissue:
    """Fill part of a block as the nose is: scrolls of porous bone, as dense as contrast, in mucosa with air between."""
    shape = tissue.hu.shape
    nose = ramp(plane(rng, shape) + 5 * smooth_noise(rng, shape, 12) - rng.uniform(0, 20))
    across = np.abs(wavy_surface(rng, shape, rng.uniform(5, 11)))
    if chance(rng, 0.5):  # the scrolls have free edges, which are rounded like a vessel
        across = np.hypot(across, np.maximum(wavy_surface(rng, shape, 12) - rng.uniform(0, 6), 0))
    core = rng.uniform(0.6, 3.6) * np.exp(rng.uniform(0.15, 0.45) * smooth_noise(rng, shape, 6))
    coat = rng.uniform(1, 7) * np.exp(0.4 * smooth_noise(rng, shape, 9))
    bone = ramp(core - across)
    density = rng.uniform(280, 750) * np.exp(rng.uniform(0.07, 0.4) * smooth_noise(rng, shape, rng.uniform(0.7, 2)))
    hu = mix(mix(AIR, rng.uniform(30, 70), ramp(core + coat - across)), density, bone)
    return Tissue(mix(tissue.hu, hu, nose), np.maximum(tissue.marrow, nose))  # like marrow, it has no room for vessels


def edge_of_head(rng: Generator, tissue: Tissue) -> Tissue:
    """Turn most of a block into air, where a holder has room."""
    air = ramp(plane(rng, tissue.hu.shape) + rng.uniform(0, 30))
    return Tissue(mix(tissue.hu, AIR, air), tissue.marrow * (1 - air))


def with_trabeculae(rng: Generator, tissue: Tissue, block: Block) -> Tissue:
    """Give marrow the grain that a sharp scan shows, and vary how fatty it is."""
    spongy = tissue.marrow * ramp((850 - tissue.hu) / 500) * (tissue.hu > -200)
    grain = smooth_noise(rng, block.shape, rng.uniform(0.3, 0.65) / block.spacing)
    change = log_uniform(rng, 35, 300) * grain + rng.uniform(-200, 40)
    return tissue._replace(hu=np.maximum(tissue.hu + spongy * change, np.minimum(tissue.hu, -80)))


def with_calcifications(rng: Generator, hu: np.ndarray, block: Block) -> np.ndarray:
    """Add ragged specks and clumps, as in the plexus, the pineal gland and the falx."""
    grain = smooth_noise(rng, block.shape, rng.uniform(0.8, 1.6))
    for _ in range(rng.integers(1, 6)):
        inside = block.ellipsoid(rng, log_uniform(rng, 0.6, 4) * np.exp(rng.uniform(-0.45, 0.45, 3)))
        hu = hu + log_uniform(rng, 80, 900) * ramp(3 * inside + 0.7 * grain) * np.exp(0.35 * grain) * (hu > -200)
    return hu


def with_holder(rng: Generator, hu: np.ndarray) -> np.ndarray:
    """Put a shell, or rods and tubing, into the air around the head."""
    outside = ramp((blur(hu < -700, 2) - 0.8) * 10)
    for _ in range(rng.integers(1, 4)):
        distance = np.abs(plane(rng, hu.shape) + rng.uniform(0, 4) * smooth_noise(rng, hu.shape, 30))
        if chance(rng, 0.3):
            distance = np.hypot(distance, plane(rng, hu.shape))
        ends = ramp(plane(rng, hu.shape) + rng.uniform(0, 40))
        hu = mix(hu, rng.uniform(0, 750), outside * ends * ramp(log_uniform(rng, 1.2, 8) - distance))
    return hu


def metal_with_streaks(rng: Generator, block: Block, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the share of metal in each voxel, and the bright and dark rays that it throws across its slices."""
    z, y, x = block.offsets_mm(centre)
    radius = rng.uniform(1, 4)
    across = np.hypot(y, x)
    angle = np.arctan2(y, x)
    rays = sum(np.cos(2 * int(rng.integers(1, 14)) * angle + rng.uniform(0, 7)) for _ in range(6))
    streaks = log_uniform(rng, 20, 160) * rays / (1 + across / (2 * radius)) * ramp((radius - np.abs(z)) / 1.5)
    return ramp(2 * (radius - np.hypot(across, z))), streaks


def tissue_enhancement(rng: Generator, hu: np.ndarray) -> np.ndarray:
    """Return the HU that contrast adds outside vessels: in cortex, glands, mucosa and the sheets of dura."""
    shape = hu.shape
    gain = rng.uniform(0, 14) * ramp(smooth_noise(rng, shape, 3))
    glands = ramp(3 * (smooth_noise(rng, shape, rng.uniform(4, 10)) - rng.uniform(1.2, 3)))
    gain += rng.uniform(15, 90) * glands * (1 + 0.2 * smooth_noise(rng, shape, 1.5))
    gain += rng.uniform(0, 110) * np.minimum(4 * blur(hu < -500, 2.5), 1) * chance(rng, 0.5)
    if chance(rng, 0.35):
        sheet = plane(rng, shape) + rng.uniform(0, 4) * smooth_noise(rng, shape, 18)
        gain += rng.uniform(15, 70) * ramp(rng.uniform(0.5, 1.3) - np.abs(sheet))
    return gain * ramp((hu + 10) / 40) * ramp((200 - hu) / 100)
