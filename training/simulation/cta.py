"""CTA: contrast drawn into real and synthetic plain CT. Values are HU."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ..sources import Sources
from . import ct_tissue
from .along_bone import vessels_along_bone
from .anatomy import random_lumen, random_vessels
from .fields import along_axes, blur, chance, log_uniform, mix, plane, ramp, smooth_noise
from .real_ct import Tissue
from .render import LARGE_RADIUS_MM, Lumen
from .scene import Block, Emphasis, Patch, Scene, coarsely_scanned, random_view, randomly_turned, scanner_noise
from .veins import deep_veins
from .vessels import Kind, dimmed, with_uneven_flow

PLAIN_SHARE = 0.12  # of patches, without contrast
HOLDER_SHARE = 0.07  # of scenes, mostly air
SLICING_BLUR_MM = 0.25  # thin vessels are labelled as wide as they look after typical slices and interpolation
FAINTEST_HU = 22.0  # a vessel that gains less on its axis is left out of the loss


@dataclass(frozen=True)
class CtaSimulator:
    sources: Sources
    emphasis: Emphasis

    def scene(self, rng: Generator, block: Block) -> Scene:
        tissue = self._tissue(rng, block)
        if beside_holder := chance(rng, HOLDER_SHARE):
            tissue = ct_tissue.edge_of_head(rng, tissue)
        vessels = random_vessels(
            rng, block, self.sources.trees, carotid_share=0.45, thin_trees=3.2, aneurysm_share=0.55
        )
        vessels += vessels_along_bone(rng, tissue.hu, block) + deep_veins(rng, block)
        vessels = dimmed(rng, with_uneven_flow(rng, vessels, rng.uniform(0, 0.55)), {Kind.SAC: (0.3, 1.1)})
        lumen = random_lumen(
            rng,
            block,
            vessels,
            self.sources.angiograms,
            real_share=0.25,
            real_kind=Kind.VEIN,
            smallest_radius_mm=self.emphasis.smallest_radius_mm,
        )
        hu, marrow = _with_canals(rng, tissue, lumen)
        if chance(rng, 0.3):  # not beside an artery, where a speck cannot be told from a small aneurysm
            hu = mix(hu, ct_tissue.with_calcifications(rng, hu, block), ramp(lumen.distance - 2.2))
        if beside_holder or chance(rng, 0.3):
            held = ct_tissue.with_holder(rng, hu)
            hu, marrow = held, np.maximum(marrow, held > hu + 50)  # like marrow, the holder has no room for vessels
        streaks: np.ndarray | float = 0.0
        if chance(rng, 0.05):
            metal, streaks = ct_tissue.metal_with_streaks(rng, block, block.somewhere(rng, 0.3))
            hu = mix(hu, ct_tissue.METAL, metal)

        # Whatever has not cut itself a canal gives way to bone and air, and so lies flat against them.
        room = (1 - np.maximum(ramp((hu - 350) / 500), marrow)) * ramp((hu + 350) / 300)
        fraction = lumen.fraction() * room
        response = block.scanner_response(rng)
        plain = along_axes(hu + fraction * (rng.uniform(35, 60) - np.minimum(hu, 50)), response)
        # Beam hardening, scatter and the dura brighten the tissue beside bone, unevenly.
        glow = blur(np.maximum(hu - 200, 0), log_uniform(rng, 1.2, 4)) * np.exp(0.3 * smooth_noise(rng, block.shape, 4))
        plain += rng.uniform(0, 0.14) * glow
        contrast = fraction * lumen.flow * np.minimum(lumen.mottling(rng, (0.08, 0.25, 0.25)), 1.3)
        is_vein = lumen.kind == Kind.VEIN
        beside_bone = np.minimum(4 * blur(hu > 400, 2), 1) * (lumen.distance < 1.5)
        look_alike = blur((plain > 110) & (plain < 700), 0.6)  # marrow, the rim of bone, calcium and the holder
        arteries, veins = (along_axes(contrast * chosen, response) for chosen in (~is_vein, is_vein))
        # Bone may leave only a sliver of a vessel, which is then fainter than its calibre says.
        peak = np.minimum(lumen.peak(block.blur_mm) * lumen.flow, 2.5 * (arteries + veins).clip(min=0))
        bone_weight = self.emphasis.bone_weight * (beside_bone * (1 + 2 * (plain > 280)) + 3 * look_alike)
        label = np.maximum(lumen.label(math.hypot(block.blur_mm, SLICING_BLUR_MM)), lumen.label_to_wall())
        # A sinus against the skull has no visible edge, so its label stops where the bone's blur begins.
        label *= np.minimum(ramp(2 * room - 1), ramp((310 - 130 * is_vein - plain) / 120))
        label *= (blur(label, 1) > 0.33) | (blur(room, 1) > 0.8)  # a sliver on bone cannot be told from its rim
        return {
            "plain": plain + streaks,
            "arteries": arteries,
            "veins": veins,
            "tissue_gain": blur(ct_tissue.tissue_enhancement(rng, hu) * (1 - fraction), 0.7),
            "peak": np.where(is_vein, -peak, peak),
            "label": label,
            "weight": lumen.emphasis(self.emphasis.thin_weight) + bone_weight,
        }

    def patch(self, rng: Generator, scene: Scene, shape: tuple[int, ...]) -> Patch:
        view = random_view(rng, scene, shape)
        image, label, weight = view["plain"] + rng.normal(0, 7), view["label"], view["weight"]
        noise = log_uniform(rng, 4, 30)
        if chance(rng, PLAIN_SHARE):
            image += 0.3 * view["tissue_gain"]  # dura is a little dense on its own
            label = np.zeros_like(label)
        else:
            arterial = rng.uniform(190, 570) if chance(rng, 0.8) else rng.uniform(110, 780)
            venous = np.clip(arterial * rng.uniform(0.3, 1.2), 100, 600).item()
            image += arterial * view["arteries"] + venous * view["veins"] + rng.uniform(0.3, 1) * view["tissue_gain"]
            gain = np.maximum(arterial * view["peak"], -venous * view["peak"])  # the sign marks veins
            weight = weight * ((gain > max(FAINTEST_HU, 1.5 * noise)) | (label < 0.02))
        image = coarsely_scanned(rng, image + noise * scanner_noise(rng, shape))
        if chance(rng, 0.15):  # the end of the scan or of its circle
            kept = plane(rng, shape) > -8
            image, label = np.where(kept, image, np.float32(ct_tissue.AIR)), label * kept
        return randomly_turned(rng, Patch(image, label, weight))

    def _tissue(self, rng: Generator, block: Block) -> Tissue:
        heads = self.sources.ct_heads
        if heads and chance(rng, 0.75):
            tissue = heads[rng.integers(len(heads))].tissue(rng, block, self.emphasis.skull_base_share)
        else:
            tissue = ct_tissue.synthetic_tissue(rng, block)
        if chance(rng, 0.27):
            tissue = ct_tissue.with_turbinates(rng, tissue)
        if chance(rng, 0.15):
            tissue = ct_tissue.with_bony_process(rng, tissue, block)
        return ct_tissue.with_trabeculae(rng, tissue, block) if chance(rng, 0.85) else tissue


def _with_canals(rng: Generator, tissue: Tissue, lumen: Lumen) -> Tissue:
    """Let large vessels cut through bone, as the carotid and vertebral arteries do, and calcify some walls."""
    hu, marrow = tissue
    shape = hu.shape
    in_head = ramp((0.55 - blur(hu < -500, 6)) * 8)
    cutting_kinds = np.array([True, chance(rng, 0.4), chance(rng, 0.6)])  # in the order of `Kind`
    cuts = cutting_kinds.take(lumen.kind.astype(np.intp)) * (lumen.radius > LARGE_RADIUS_MM) * in_head
    is_artery = lumen.kind == Kind.ARTERY
    gap = np.clip(rng.uniform(0, 1.1) + 0.4 * smooth_noise(rng, shape, 5), 0, 1.6) * (0.3 + 0.7 * is_artery)
    beyond_gap = (lumen.distance - gap.astype(np.float32)) / lumen.voxel_mm

    # The canal's wall is cortex: where it meets marrow or air, and in some scenes for stretches in the open,
    # which stand for the clinoids and the vertebral foramina.
    walled = np.maximum(marrow, hu < -400)
    if chance(rng, 0.25):
        walled = np.maximum(walled, is_artery * ramp(4 * (smooth_noise(rng, shape, 7) - rng.uniform(0.2, 1.2))))
    wall = ramp(rng.uniform(0.4, 1.4) / lumen.voxel_mm - beyond_gap) * walled * cuts
    hu = mix(hu, np.maximum(hu, rng.uniform(550, 1500)), wall)
    canal = ramp(-beyond_gap) * cuts
    # The veins around the carotid enhance too, but less.
    lining = 45 + rng.uniform(0, 130) * chance(rng, 0.4) * ramp(lumen.distance / lumen.voxel_mm) * (hu > 200)
    hu = mix(hu, np.where(np.abs(hu) < 120, hu, lining.astype(np.float32)), canal)

    if chance(rng, 0.3):
        shell = ramp((rng.uniform(0.3, 0.9) - np.abs(lumen.distance - 0.3)) / lumen.voxel_mm)
        plaque = ramp(3 * (smooth_noise(rng, shape, rng.uniform(1.5, 4)) - rng.uniform(0.3, 1.3)))
        hu = mix(hu, rng.uniform(650, 1500), shell * plaque * cuts * (lumen.kind != Kind.VEIN))
    return Tissue(hu, marrow * (1 - canal))
