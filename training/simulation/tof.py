"""TOF-MRA: bright flow drawn into real and synthetic MR tissue. Values are multiples of brain."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from ..partial_labels import UNKNOWN, VESSEL
from ..sources import Sources
from .anatomy import random_lumen, random_vessels
from .fields import along_axes, blur, chance, log_uniform, mix, plane, ramp, smooth_noise, wavy_surface
from .render import LARGE_RADIUS_MM, Lumen
from .scene import Block, Emphasis, Patch, Scene, coarsely_scanned, random_view, randomly_turned, scanner_noise
from .vessels import Kind, Vessel, dimmed, with_uneven_flow

# A drawn vessel that stands out less than this from even tissue is left out of the loss. A wide one, which
# would otherwise look like fat, needs `WIDE_CONTRAST` more.
FAINTEST_CONTRAST = 0.14
WIDE_CONTRAST = 0.4
FAT_WEIGHT = 2.0  # extra loss weight on bright tissue that is not vessel


@dataclass(frozen=True)
class TofSimulator:
    sources: Sources
    emphasis: Emphasis

    def scene(self, rng: Generator, block: Block) -> Scene:
        vessels = random_vessels(rng, block, self.sources.trees, carotid_share=0.3, thin_trees=2.0, aneurysm_share=0.7)
        lumen = random_lumen(
            rng,
            block,
            _with_tof_flow(rng, vessels),
            self.sources.angiograms,
            real_share=0.12,
            real_kind=Kind.ARTERY,
            smallest_radius_mm=self.emphasis.smallest_radius_mm,
        )
        response = block.scanner_response(rng)
        fraction = lumen.fraction()
        flow = _with_jets(rng, lumen, fraction)
        # Large arteries lie in fluid or bone, and sacs beside thrombus: all darker than brain.
        sleeve = ramp((rng.uniform(0.3, 2.5) - lumen.distance) / lumen.voxel_mm) * (lumen.radius > LARGE_RADIUS_MM)
        sleeve *= ramp(smooth_noise(rng, block.shape, 8) + rng.uniform(-1, 1)) * rng.uniform(0.2, 0.9)
        # Blood is slower, and so dimmer, along an artery's wall, which moves its half contrast inwards.
        slowness = rng.uniform(0, 0.55) * ramp(2 * (lumen.radius - 1.35)) * (lumen.kind == Kind.ARTERY)
        laminar = 1 - slowness * np.clip(1 + lumen.distance / lumen.radius, 0, 1) ** 2
        half_contrast = replace(lumen, distance=lumen.distance + 1.5 * block.blur_mm * slowness)
        # Narrow lumens and sacs are labelled at least to their walls, or blur would overstate every stenosis,
        # and a dome would end where its flow fades.
        to_wall = lumen.label_to_wall() * ((lumen.radius < LARGE_RADIUS_MM) | (lumen.kind == Kind.SAC))
        return {
            "cover": along_axes(fraction, response),
            "inflow": along_axes(fraction * flow * laminar * _flow_profile(rng, lumen), response),
            "sleeve": blur(sleeve, block.blur_voxels),
            "peak": lumen.peak(block.blur_mm),
            "flow": flow,
            "faintest": FAINTEST_CONTRAST + WIDE_CONTRAST * ramp(lumen.radius - 1.1) * (lumen.kind != Kind.SAC),
            "label": np.maximum(half_contrast.label(block.blur_mm), to_wall),
            "weight": lumen.emphasis(self.emphasis.thin_weight),
        }

    def patch(self, rng: Generator, scene: Scene, shape: tuple[int, ...]) -> Patch:
        view = random_view(rng, scene, shape)
        tissue, known, clipped = self._background(rng, shape)
        contrast = rng.uniform(1.5, 4) if clipped else log_uniform(rng, 1.5, 13)
        if chance(rng, 0.12):
            view = {name: np.zeros(shape, np.float32) + (name == "weight") for name in view}

        tissue *= 1 - view["sleeve"] * (known == 0)
        image = mix(tissue, 0.9, view["cover"]) + contrast * view["inflow"]
        around = blur(tissue, 2)
        clutter = 2 * blur(np.abs(tissue - around), 2)
        standing_out = view["peak"] * (0.9 + contrast * view["flow"] - np.maximum(around, 0.8)) - clutter
        drawn = view["label"]
        label = np.maximum(drawn, known == VESSEL)
        unknown = np.where(drawn > 0.5, standing_out < view["faintest"], known == UNKNOWN)
        weight = (view["weight"] + FAT_WEIGHT * ramp(3 * (tissue - 1.3)) * (label + view["cover"] < 0.05)) * ~unknown

        image *= np.exp(rng.normal(0, 0.2) + rng.uniform(0, 0.2) * smooth_noise(rng, shape, 30))
        if chance(rng, 0.3):
            image *= _slab_fading(rng, shape[0])[:, None, None]
        image = np.abs(image + log_uniform(rng, 0.015, 0.16) * scanner_noise(rng, shape))
        if clipped:
            image = np.minimum(image, rng.uniform(1.9, 2.6))
        image = coarsely_scanned(rng, image)
        if not clipped and contrast > 2.5 and chance(rng, 0.1):  # the background thresholded away
            kept = image > rng.uniform(1.25, 2)
            image, label = image * kept * rng.uniform(0.85, 1.5), label * kept
        elif chance(rng, 0.1):  # a stripped lobe or a round crop, which must not pass for a giant aneurysm
            offsets = np.indices(shape) - (rng.uniform(0.3, 0.7, 3) * shape).reshape(3, 1, 1, 1)
            from_middle = np.linalg.norm(offsets, axis=0) + rng.uniform(0, 3) * smooth_noise(rng, shape, 10)
            kept = from_middle < rng.uniform(16, 36)
            image, label = image * kept, label * kept
        if chance(rng, 0.15):  # the end of the scan, or a stripped skull or face
            kept = plane(rng, shape) > -8
            image, label = image * kept, label * kept
        return randomly_turned(rng, Patch(image, label, weight))

    def _background(self, rng: Generator, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray, bool]:
        """Return tissue, the partial labels of the vessels already in it, and whether the scan is to be clipped."""
        heads = self.sources.plain_mr_heads if chance(rng, 0.08) else self.sources.tof_heads
        if not heads or chance(rng, 0.15):
            return synthetic_tissue(rng, shape), np.zeros(shape, np.uint8), False
        tissue, known = heads[rng.integers(len(heads))].crop(rng, shape)
        view = random_view(rng, {"tissue": tissue, "known": known}, shape)
        tissue, known = view["tissue"], view["known"]
        if chance(rng, 0.25):
            return tissue, known, True
        if chance(rng, 0.4):  # clinical scans are less noisy than the sources
            tissue = mix(blur(tissue, rng.uniform(0.5, 0.9)), tissue, np.float32(0.3) + 0.7 * blur(known > 0, 1))
        if chance(rng, 0.5):  # and their fat can be much brighter
            tissue += rng.uniform(0, 1.3) * np.maximum(blur(tissue, 0.7) - 1.15, 0) * (1 - blur(known > 0, 1))
        if chance(rng, 0.6):  # give the real vessels back some of what clipping took
            tissue += log_uniform(rng, 1, 9) * blur((blur(known == VESSEL, 1) > 0.04) & (tissue > 1.9), 0.6)
        return tissue, known, False


def synthetic_tissue(rng: Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Brain with fluid in its folds, and often the fat of the face, or a skull with marrow, scalp and air beyond."""
    tissue = 1 + 0.08 * np.tanh(2 * smooth_noise(rng, shape, 4))
    folds = ramp(rng.uniform(0, 1.5) - np.abs(wavy_surface(rng, shape, 9))) * ramp(smooth_noise(rng, shape, 10))
    tissue = mix(tissue, rng.uniform(0.3, 0.8), np.maximum(folds, ramp(6 * (smooth_noise(rng, shape, 9) - 1.6))))
    if chance(rng, 0.4):
        # Pads and streaks of fat between muscles. Where fat and water share a voxel they cancel, and outline it.
        pads = wavy_surface(rng, shape, rng.uniform(3, 8)) - rng.uniform(0, 3)
        marbling = 1 + rng.uniform(0.05, 0.25) * smooth_noise(rng, shape, rng.uniform(0.7, 2.5, 3))
        tissue = mix(tissue * rng.uniform(0.6, 1), rng.uniform(0.1, 0.6), ramp(pads + rng.uniform(0.5, 2)))
        tissue = mix(tissue, rng.uniform(1.2, 2.2) * marbling, ramp(pads))
    elif chance(rng, 0.65):
        depth = plane(rng, shape) + rng.uniform(1, 8) * smooth_noise(rng, shape, rng.uniform(10, 25))
        streaks = 1 - rng.uniform(0.1, 0.6) * ramp(smooth_noise(rng, shape, rng.uniform(1, 4, 3)) - 0.6)
        fat = rng.uniform(1.2, 3) * streaks
        for layer in (0.15, fat * rng.uniform(0.3, 0.9), 0.15, 0.8, fat, 0.8, 0.0):
            tissue = mix(tissue, layer, ramp(depth))
            depth -= log_uniform(rng, 2, 10) * (1 + 0.2 * smooth_noise(rng, shape, 12))
    return blur(tissue, rng.uniform(0.5, 0.9))


def _with_tof_flow(rng: Generator, vessels: list[Vessel]) -> list[Vessel]:
    """Slow blood is saturated: distal branches, veins and many sacs are dimmer than the trunks."""
    venous = log_uniform(rng, 0.15, 0.7)
    dimming = {Kind.ARTERY: (0.7, 1.1), Kind.VEIN: (venous, venous), Kind.SAC: (0.15, rng.choice([0.55, 1.0, 1.0]))}
    return dimmed(rng, with_uneven_flow(rng, vessels, rng.uniform(0.3, 1)), dimming)


def _with_jets(rng: Generator, lumen: Lumen, fraction: np.ndarray) -> np.ndarray:
    """Return the flow, with sacs that are as bright as their artery at the neck and fade towards the dome."""
    is_sac = lumen.kind == Kind.SAC
    if not is_sac.any() or chance(rng, 0.4):
        return lumen.flow
    reach = log_uniform(rng, 1.5, 7)  # in voxels
    fresh = blur(fraction * (lumen.kind == Kind.ARTERY), reach) * np.exp(0.4 * smooth_noise(rng, is_sac.shape, reach))
    jet = np.minimum(fresh / fresh[is_sac].max().clip(min=1e-3) * rng.uniform(1, 2), 1)
    return np.where(is_sac, mix(lumen.flow * rng.uniform(0.5, 1), 0.9, jet), lumen.flow)


def _flow_profile(rng: Generator, lumen: Lumen) -> np.ndarray:
    """Return brightness across the lumen: dark cores in wide arteries, and swirls of slow flow in sacs."""
    shape = lumen.distance.shape
    inwards = np.clip((-lumen.distance - 0.35) / (0.5 * lumen.radius), 0, 1) * (lumen.radius > LARGE_RADIUS_MM)
    core = inwards * ramp(smooth_noise(rng, shape, rng.uniform(3, 8)) + rng.uniform(-1.5, 0.8)) * rng.uniform(0.2, 0.85)
    return (1 - core) * np.minimum(lumen.mottling(rng, (0.14, 0.2, 0.55)), 2)


def _slab_fading(rng: Generator, slices: int) -> np.ndarray:
    """Return a gain per slice that fades through each slab and jumps at the seams."""
    through_slab = (np.arange(slices) / rng.uniform(20, 70) * rng.choice([-1, 1]) + rng.random()) % 1
    return (1 + rng.uniform(0.05, 0.45) * (0.5 - through_slab)).astype(np.float32)
