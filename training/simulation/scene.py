"""What the two simulators share: a scene's set-up, and the steps from a scene to a training patch."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from .fields import along_axes, blur_matrix, chance, mean_voxel_mm, smooth_noise, thick_slice_matrix

Scene = dict[str, np.ndarray]  # named volumes of one shape, slow to make and cropped several times


class Patch(NamedTuple):
    """An image in its modality's units, a soft label, and a loss weight that is 0 where the truth is unknown."""

    image: np.ndarray
    label: np.ndarray
    weight: np.ndarray


@dataclass(frozen=True)
class Emphasis:
    """What a stage of training concentrates on.

    Attributes:
        smallest_radius_mm: thinner vessels are not drawn.
        thin_weight: extra loss weight on thin vessels.
        bone_weight: extra loss weight on vessels beside bone (CTA).
        skull_base_share: the share of real CT backgrounds that come from the skull base (CTA).
    """

    smallest_radius_mm: float = 0.0
    thin_weight: float = 0.0
    bone_weight: float = 0.0
    skull_base_share: float = 0.35


@dataclass(frozen=True)
class Block:
    """A scene's grid, and the scanner's blur on it as a sigma in voxels."""

    shape: tuple[int, ...]
    spacing: np.ndarray
    blur_voxels: float

    @classmethod
    def random(cls, rng: Generator, shape: tuple[int, ...], spacing_mm: list[float]) -> "Block":
        finest, coarsest = spacing_mm
        in_plane = rng.uniform(finest, coarsest) if chance(rng, 0.75) else rng.choice(spacing_mm)
        between = coarsest if chance(rng, 0.5) else rng.uniform(in_plane, coarsest)
        return cls(shape, np.array([between, in_plane, in_plane]), rng.uniform(0.3, 0.5 / in_plane))

    @property
    def extent(self) -> np.ndarray:
        return self.spacing * self.shape

    @property
    def voxel_mm(self) -> float:
        return mean_voxel_mm(self.spacing)

    @property
    def blur_mm(self) -> float:
        """The whole blur, with that of the voxel itself."""
        return float(np.sqrt(self.blur_voxels**2 + 1 / 12) * self.voxel_mm)

    def somewhere(self, rng: Generator, spread: float = 0.45) -> np.ndarray:
        return self.extent * (0.5 + rng.uniform(-spread, spread, 3))

    def offsets_mm(self, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each voxel's z, y and x from a point, as arrays that broadcast."""
        z, y, x = (
            (np.arange(size) * step - middle).astype(np.float32)
            for size, step, middle in zip(self.shape, self.spacing, centre, strict=True)
        )
        return z[:, None, None], y[:, None], x

    def ellipsoid(self, rng: Generator, radii_mm: np.ndarray, spread: float = 0.45) -> np.ndarray:
        """Place one at random, and return a field that is 1 at its centre, 0 on its surface and negative outside."""
        z, y, x = self.offsets_mm(self.somewhere(rng, spread))
        axes = (Rotation.from_quat(rng.standard_normal(4)).as_matrix() / radii_mm[:, None]).tolist()
        return 1 - np.sqrt(sum((a * z + b * y + c * x) ** 2 for a, b, c in axes))

    def scanner_response(self, rng: Generator) -> list[np.ndarray]:
        """Return the blur as a matrix per axis. Some ring, as truncated k-space and sharp CT kernels do."""
        ringing = rng.uniform(0, 0.5) * chance(rng, 0.5)
        sigma = self.blur_voxels * (1 + 0.3 * ringing)
        return [
            (1 + ringing) * blur_matrix(size, sigma) - ringing * blur_matrix(size, 1.3 * sigma + 0.5)
            for size in self.shape
        ]


def random_view(rng: Generator, scene: Scene, shape: tuple[int, ...]) -> Scene:
    """Crop a scene, flip it, and swap its in-plane axes where the shape allows."""
    sizes = next(iter(scene.values())).shape
    starts = rng.integers(0, np.subtract(sizes, shape) + 1)
    box = tuple(slice(start, start + size) for start, size in zip(starts, shape, strict=True))
    flips = tuple(np.flatnonzero(rng.random(3) < 0.5).tolist())
    order = (0, 2, 1) if shape[1] == shape[2] and chance(rng, 0.5) else (0, 1, 2)
    return {name: np.flip(volume[box], flips).transpose(order).astype(np.float32) for name, volume in scene.items()}


def scanner_noise(rng: Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Noise of unit variance, from white to the grain of an interpolated or smooth reconstruction."""
    grain = rng.uniform(0.3, 0.95)
    return smooth_noise(rng, shape, [rng.uniform(0.3, 0.7), grain, grain])


def coarsely_scanned(rng: Generator, image: np.ndarray) -> np.ndarray:
    """Make some images look upsampled from thick slices or large pixels."""
    if not chance(rng, 0.35):
        return image
    thickness = np.full(3, rng.uniform(1, 1.8) if chance(rng, 0.33) else 1.0)
    thickness[0] = rng.uniform(1, 2.3)
    matrices = [
        thick_slice_matrix(rng, size, step) if step > 1 else np.eye(size)
        for size, step in zip(image.shape, thickness, strict=True)
    ]
    return along_axes(image, matrices)


def randomly_turned(rng: Generator, patch: Patch) -> Patch:
    """Make some cubic patches coronal or sagittal acquisitions."""
    if len(set(patch.image.shape)) > 1 or not chance(rng, 0.15):
        return patch
    order = rng.permutation(3)
    return Patch(*(volume.transpose(order) for volume in patch))
