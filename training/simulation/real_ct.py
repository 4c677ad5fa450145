"""Blocks of a real plain CT, made as sharp as a clinical scan, to draw vessels into."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation

from .fields import along_axes, blur, chance, mix, ramp, smooth_noise
from .scene import Block

SOURCE_BLUR_MM = 0.75


class Tissue(NamedTuple):
    """HU before the scanner's blur, and each voxel's share of marrow, which can be as dark as soft tissue."""

    hu: np.ndarray
    marrow: np.ndarray


@dataclass(frozen=True)
class CtHead:
    """A head in HU on a 1 mm grid."""

    hu: np.ndarray

    @cached_property
    def _sharp(self) -> torch.Tensor:
        """The head deconvolved, at 0.5 mm. Holding it above each neighbourhood's least value prevents dark rims."""
        hu = self.hu.astype(np.float32)
        low, high = ndimage.minimum_filter(hu, 5), ndimage.maximum_filter(hu, 5)
        low = np.where(ndimage.minimum_filter(hu, 3) > 250, np.minimum(low, 100), low)
        sharp = hu
        for _ in range(7):
            sharp = np.clip(sharp + hu - blur(sharp, SOURCE_BLUR_MM), low, np.where(high > 150, 2000, high))
        sharp = mix(blur(hu, 0.8), sharp, ramp((high - low - 180) / 120))  # even tissue is denoised instead
        doubling = [CubicSpline(np.arange(size), np.eye(size))(np.arange(2 * size - 1) / 2) for size in hu.shape]
        return torch.from_numpy(along_axes(sharp, [matrix * (np.abs(matrix) > 1e-3) for matrix in doubling]))[None]

    @cached_property
    def _surroundings(self) -> torch.Tensor:
        """For each voxel: the least and greatest HU nearby, and whether it is enclosed by bone."""
        hu = self._sharp[0, ::2, ::2, ::2].numpy()
        bone = self.hu > 170
        enclosed = ndimage.binary_erosion(ndimage.binary_closing(bone, iterations=2)) & (self.hu > 90)
        layers = (ndimage.minimum_filter(hu, 3), ndimage.maximum_filter(hu, 3), enclosed)
        return torch.from_numpy(np.stack([blur(layer, 0.5) for layer in layers]))

    @cached_property
    def _places(self) -> list[np.ndarray]:
        """Points in mm on the skull base, beside any bone, and anywhere in the head."""
        hu = self.hu[::2, ::2, ::2]
        body = np.argwhere(hu > -300) * 2
        bone = np.argwhere(hu > 300) * 2
        # The base is the bone near the middle of the skull, whose top is the last slice that has bone.
        skull = bone[bone[:, 0] > bone[:, 0].max() - 130]
        middle = np.array([bone[:, 0].max() - 118, *(skull[:, 1:].min(axis=0) + skull[:, 1:].max(axis=0)) / 2])
        base = bone[np.linalg.norm((bone - middle) / (32, 45, 48), axis=1) < 1]
        return [base if len(base) else bone, bone, body]

    def tissue(self, rng: Generator, block: Block, skull_base_share: float) -> Tissue:
        """Cut a turned, warped and mostly shrunken block: shrinking makes it sharper still."""
        places = self._places[0 if chance(rng, skull_base_share) else rng.integers(1, 3)]
        centre = places[rng.integers(len(places))] + rng.normal(0, 3, 3)
        turn = Rotation.from_rotvec(rng.normal(0, 0.7, 3)).as_matrix() * rng.uniform(0.85, 1.5) * block.spacing
        z, y, x = (np.arange(size, dtype=np.float32) - size / 2 for size in block.shape)
        coordinates = []
        for row, middle, size in zip(turn.tolist(), centre.tolist(), self.hu.shape, strict=True):
            position = (row[0] * z[:, None, None] + row[1] * y[:, None] + middle) + row[2] * x
            coordinates.append((position + 1.2 * smooth_noise(rng, block.shape, 14)) * (2 / (size - 1)) - 1)
        grid = torch.from_numpy(np.stack(coordinates[::-1], axis=-1))[None]
        (hu,), (low, high, enclosed) = (
            torch.nn.functional.grid_sample(volume[None], grid, padding_mode="border", align_corners=True)[0].numpy()
            for volume in (self._sharp, self._surroundings)
        )
        # Steepen every edge between its two sides.
        span = high - low + 1
        position = np.clip((hu - low) / span, 0, 1)
        hu += rng.uniform(0, 1.3) * span * position * (1 - position) * (2 * position - 1)
        hu += rng.uniform(-0.2, 0.25) * np.maximum(hu - 100, 0)
        return Tissue(hu, enclosed)
