"""From chains of spheres to voxels: distances, partial volume and labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from .fields import mean_voxel_mm, ramp, smooth_noise
from .vessels import STEP_MM, Kind, Vessel

MARGIN_MM = 0.9  # distances are kept this far outside thin vessels ...
WALL_MARGIN_MM = 2.6  # ... and this far outside large ones, which have walls and canals
LARGE_RADIUS_MM = 1.15
FAR_MM = 9.0
SAC_WEIGHT = 2.0  # extra loss weight on a sac of 6 mm; smaller ones get more, since dropping one is the worst error
STEPS_PER_MM = 128
INDEX_BITS = 18
# For a blurred cylinder: its radius, and how far outside its wall half the contrast lies, both in sigmas of the blur.
HALF_CONTRAST = ((0, 0.5, 1, 1.5, 2, 3, 5, 10), (1.18, 0.71, 0.33, 0.06, -0.1, -0.16, -0.1, -0.05))
# The same for a blurred sphere and half its median contrast, at which a sac is drawn.
HALF_MEDIAN_CONTRAST = ((1, 2.4, 3.6, 7, 12), (0.52, 0.26, 0.16, -0.02, -0.08))


@dataclass(frozen=True)
class Lumen:
    """For each voxel: the signed distance in mm to the nearest wall, negative inside, and that vessel's traits."""

    distance: np.ndarray
    radius: np.ndarray
    flow: np.ndarray
    kind: np.ndarray
    voxel_mm: float

    def fraction(self) -> np.ndarray:
        """Return the share of each voxel that is lumen. A vessel thinner than a voxel is spread out and dimmed."""
        drawn = np.maximum(self.radius, 0.6 * self.voxel_mm)
        area_ratio = np.minimum(self.radius**2 / (drawn**2 + self.voxel_mm**2 / 12) + (self.radius > self.voxel_mm), 1)
        return ramp((drawn - self.radius - self.distance) / self.voxel_mm) * area_ratio

    def label(self, blur_mm: float) -> np.ndarray:
        """Return a soft label that crosses 0.5 at half the vessel's contrast, and is never too thin to be connected."""
        tube, sac = (np.interp(self.radius / blur_mm, *table) for table in (HALF_CONTRAST, HALF_MEDIAN_CONTRAST))
        beyond_wall = blur_mm * np.where(self.kind == Kind.SAC, sac, tube).astype(np.float32)
        beyond_wall = np.maximum(beyond_wall, 0.68 * self.voxel_mm - self.radius)
        return ramp((beyond_wall - self.distance) / (0.5 * self.voxel_mm))

    def label_to_wall(self) -> np.ndarray:
        """Return a soft label that crosses 0.5 at the true wall, whatever the blur."""
        return ramp(-2 * self.distance / self.voxel_mm)

    def peak(self, blur_mm: float) -> np.ndarray:
        """Return the share of its true contrast that the nearest vessel keeps on its axis."""
        return 1 - np.exp(-np.minimum(self.radius**2 / (2 * blur_mm**2), 20))

    def emphasis(self, strength: float) -> np.ndarray:
        """Return loss weights: raised around thin vessels, which are most of a tree's length, and inside sacs."""
        thinness = np.clip(1.5 - self.radius / 0.8, 0, 1)
        on_axis = self.distance + self.radius < 0.7 * self.voxel_mm
        sac = SAC_WEIGHT * np.clip(3 / self.radius, 0.6, 2) * ((self.kind == Kind.SAC) & (self.distance < 0.1))
        return 1 + sac + strength * thinness * ((self.distance < MARGIN_MM) + 2 * on_axis.astype(np.float32))

    def joined(self, other: "Lumen") -> "Lumen":
        nearer = other.distance < self.distance
        traits = ("distance", "radius", "flow", "kind")
        return replace(self, **{name: np.where(nearer, getattr(other, name), getattr(self, name)) for name in traits})

    def roughened(self, rng: Generator) -> "Lumen":
        """Give the wall ridges and dents, as plaque, spasm and granulations do. Smoothness must not mark a vessel."""
        scales = rng.uniform(0.5, 1.3) * np.exp(rng.uniform(-0.4, 0.4, 3)) / self.voxel_mm
        depth = rng.uniform(0.06, 0.24) * np.minimum(self.radius, 1.4)
        return replace(self, distance=self.distance + depth * smooth_noise(rng, self.kind.shape, scales))

    def mottling(self, rng: Generator, strengths: Sequence[float]) -> np.ndarray:
        """Return a gain for uneven flow or filling. `strengths` are the greatest deviations of its log, by `Kind`."""
        strength = (rng.uniform(0, 1, len(Kind)) * strengths).astype(np.float32).take(self.kind.astype(np.intp))
        return np.exp(strength * smooth_noise(rng, self.kind.shape, rng.uniform(2, 8) * rng.uniform(0.7, 1.4, 3)))


def render(rng: Generator, vessels: Sequence[Vessel], shape: Sequence[int], spacing: np.ndarray) -> Lumen:
    """Rasterise vessels whose coordinates are millimetres from the first voxel's centre."""
    # Sphere 0 stands for "no vessel near".
    spheres = [np.array([[-99.0, -99.0, -99.0, 1.0, 0.0, Kind.ARTERY]])]
    for vessel in vessels:
        rows = np.column_stack([vessel.points, vessel.radii, vessel.flow, np.full(len(vessel.radii), vessel.kind)])
        # Wide spheres are costly, and make a smooth tube even when half a radius apart.
        count = np.floor(np.cumsum(np.minimum(STEP_MM / (0.5 * vessel.radii), 1)))
        spheres.append(rows if vessel.kind == Kind.SAC else rows[np.diff(count, prepend=-1) > 0])
    table = np.concatenate(spheres).astype(np.float32)
    distance, nearest = _nearest_spheres(table[:, :3], table[:, 3], np.array(shape), spacing)
    radius, flow, kind = (table[:, column].take(nearest) for column in (3, 4, 5))
    # Real lumens are not round, veins least of all.
    lumpiness = np.minimum(radius, 2.5) * np.where(kind == Kind.VEIN, np.float32(0.13), np.float32(0.06))
    distance += lumpiness * rng.uniform(0.2, 1.2) * smooth_noise(rng, shape, rng.uniform(1.2, 2.5) / spacing)
    return Lumen(distance, radius, flow, kind, mean_voxel_mm(spacing))


def _nearest_spheres(
    centres: np.ndarray, radii: np.ndarray, shape: np.ndarray, spacing: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each voxel's distance to the nearest sphere's surface, and that sphere's index."""
    reach = radii + np.where(radii > LARGE_RADIUS_MM, WALL_MARGIN_MM, MARGIN_MM)
    inside = np.all((centres > -reach[:, None]) & (centres < shape * spacing + reach[:, None]), axis=1)
    windows = np.ceil(reach / spacing.min()).astype(int)
    # The distance goes in the high bits and the index in the low, so one minimum finds both.
    best = np.full(np.prod(shape), int(FAR_MM * STEPS_PER_MM) << INDEX_BITS, dtype=np.int32)
    for window in np.unique(windows[inside]):
        chosen = np.flatnonzero(inside & (windows == window))
        squared, voxels = np.zeros((len(chosen), 1), np.float32), np.zeros((len(chosen), 1), np.int64)
        for axis in range(3):
            half = int(np.ceil(window * spacing.min() / spacing[axis]))
            middle = np.rint(centres[chosen, axis, None] / spacing[axis]).astype(int)
            indices = np.clip(middle + np.arange(-half, half + 1), 0, shape[axis] - 1)
            offsets = (indices * spacing[axis] - centres[chosen, axis, None]).astype(np.float32)
            squared = (squared[:, :, None] + offsets[:, None] ** 2).reshape(len(chosen), -1)
            voxels = (voxels[:, :, None] * shape[axis] + indices[:, None]).reshape(len(chosen), -1)
        steps = ((np.sqrt(squared) - radii[chosen, None]) * STEPS_PER_MM).astype(np.int32)
        np.minimum.at(best, voxels.ravel(), (steps << INDEX_BITS | chosen[:, None].astype(np.int32)).ravel())
    best = best.reshape(shape)
    return (best >> INDEX_BITS).astype(np.float32) / STEPS_PER_MM, (best & (2**INDEX_BITS - 1)).astype(np.intp)
