"""Lumens cut from a real subtracted angiogram, for the shapes that chains of spheres lack: sinuses, varices, forks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator
from scipy import ndimage
from scipy.spatial.transform import Rotation

from VesselSegLogic.pieces import Pieces

from .fields import blur
from .render import FAR_MM, WALL_MARGIN_MM, Lumen
from .scene import Block
from .vessels import Kind

TRUNK = 180  # a full, wide vessel's value in an `Angiogram`
FAINTEST_PEAK = 0.3  # of a trunk's; below it, vessels cannot be told from what subtraction leaves behind
SMALLEST_PIECE_VOXELS = 150


@dataclass(frozen=True)
class Angiogram:
    """Vessels on a zero background, as bytes. `spacing` is in mm, in the array's order."""

    values: np.ndarray
    spacing: np.ndarray

    @cached_property
    def _places(self) -> np.ndarray:
        return np.argwhere(self.values > 0.55 * TRUNK)

    def lumen(self, rng: Generator, block: Block, kind: Kind) -> Lumen | None:
        """Cut a turned and shrunken block, since the scan's blur has widened its vessels. None if it holds none."""
        step = Rotation.from_quat(rng.standard_normal(4)).as_matrix() * block.spacing * rng.uniform(1, 1.8)
        step /= self.spacing[:, None]
        start = rng.choice(self._places) - step @ (block.somewhere(rng, 0.25) / block.spacing)
        level = blur(ndimage.affine_transform(self.values, step, start, block.shape, np.float32, order=1), 0.5) / TRUNK
        peak = blur(ndimage.maximum_filter(level, 5), 1)
        outwards = np.maximum(peak, FAINTEST_PEAK) * rng.uniform(0.5, 0.62) - level
        inside = Pieces.of(outwards < 0).with_seeds(level > 1.3 * FAINTEST_PEAK, SMALLEST_PIECE_VOXELS)
        if not inside.any():
            return None

        away, nearest = ndimage.distance_transform_edt(~inside, block.spacing, return_indices=True)
        depth = ndimage.distance_transform_edt(inside, block.spacing)
        # Whole voxels would make a stepped wall, so beside it the distance is read from the image's slope.
        slope = np.sqrt(sum(part**2 for part in np.gradient(outwards, *block.spacing))) + 1e-3
        stepped = np.where(inside, 0.5 * block.voxel_mm - depth, away - 0.5 * block.voxel_mm)
        fine = np.clip(outwards / slope, stepped - 0.5 * block.voxel_mm, stepped + 0.5 * block.voxel_mm)
        distance = np.where(np.abs(stepped) < block.voxel_mm, fine, np.where(away > WALL_MARGIN_MM, FAR_MM, stepped))
        radius, flow = (
            blur(trait[tuple(nearest)], 1) for trait in (ndimage.maximum_filter(-distance, 7).clip(min=0.3), peak)
        )
        kinds = np.full(block.shape, kind, np.float32)
        return Lumen(distance.astype(np.float32), radius, np.sqrt(flow).clip(max=1.05), kinds, block.voxel_mm)
