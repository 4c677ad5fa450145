"""Random fields and separable filters. On blocks this small a matrix per axis is ten times faster than ndimage."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

PerAxis = float | Sequence[float] | np.ndarray


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def chance(rng: Generator, probability: float) -> bool:
    return bool(rng.random() < probability)


def direction(rng: Generator) -> np.ndarray:
    vector = rng.standard_normal(3)
    return vector / np.linalg.norm(vector)


def mean_voxel_mm(spacing: np.ndarray) -> float:
    return float(np.prod(spacing) ** (1 / 3))


def ramp(values: np.ndarray) -> np.ndarray:
    """A step from 0 to 1, one unit wide and centred on zero."""
    return np.clip(values + 0.5, 0, 1)


def mix(under: np.ndarray | float, over: np.ndarray | float, share: np.ndarray) -> np.ndarray:
    return under + share * (over - under)


def along_axes(volume: np.ndarray, matrices: Sequence[np.ndarray]) -> np.ndarray:
    """Multiply each axis by its matrix of shape (new size, old size)."""
    z, y, x = (matrix.astype(np.float32) for matrix in matrices)
    volume = y @ (volume.astype(np.float32, copy=False) @ x.T)
    return (z @ volume.reshape(len(volume), -1)).reshape(len(z), len(y), len(x))


def _bell(offsets: np.ndarray) -> np.ndarray:
    # Cut off, because products of the far tail would be denormal numbers, which are very slow.
    return np.exp(-0.5 * offsets**2) * (np.abs(offsets) < 4)


def _rows_summing_to_one(matrix: np.ndarray) -> np.ndarray:
    return matrix / matrix.sum(axis=1, keepdims=True)


def blur_matrix(size: int, sigma: float) -> np.ndarray:
    return _rows_summing_to_one(_bell((np.arange(size)[:, None] - np.arange(size)) / max(sigma, 1e-3)))


def linear_matrix(positions: np.ndarray, size: int) -> np.ndarray:
    """Linear interpolation at fractional indices; beyond the ends the end value holds."""
    return np.maximum(1 - np.abs(np.clip(positions, 0, size - 1)[:, None] - np.arange(size)), 0)


def thick_slice_matrix(rng: Generator, size: int, thickness: float) -> np.ndarray:
    """Average into slices `thickness` voxels thick, then interpolate back as the engine does."""
    centres = np.arange(rng.uniform(0, 1), size - 0.5, thickness)
    overlap = np.clip((thickness + 1) / 2 - np.abs(centres[:, None] - np.arange(size)), 0, 1)
    return linear_matrix((np.arange(size) - centres[0]) / thickness, len(centres)) @ _rows_summing_to_one(overlap)


def blur(volume: np.ndarray, sigma: PerAxis) -> np.ndarray:
    """Gaussian blur, with sigma in voxels."""
    sigmas = np.broadcast_to(sigma, 3)
    return along_axes(volume, [blur_matrix(*axis) for axis in zip(volume.shape, sigmas, strict=True)])


def smooth_noise(rng: Generator, shape: Sequence[int], scale: PerAxis) -> np.ndarray:
    """Gaussian noise of unit variance, smooth over `scale` voxels."""
    matrices = []
    for size, sigma in zip(shape, np.broadcast_to(scale, 3), strict=True):
        knots = np.arange(-2 * np.floor(sigma), size + 2 * np.floor(sigma), max(1.0, 1.3 * sigma))
        matrix = _bell((np.arange(size)[:, None] - knots) / sigma)
        matrices.append(matrix / np.linalg.norm(matrix, axis=1, keepdims=True))
    return along_axes(rng.standard_normal([matrix.shape[1] for matrix in matrices], dtype=np.float32), matrices)


def wavy_surface(rng: Generator, shape: Sequence[int], scale: float) -> np.ndarray:
    """Return roughly the signed distance in voxels to a random surface that bends over `scale` voxels."""
    field = smooth_noise(rng, shape, scale * np.exp(rng.uniform(-0.4, 0.4, 3)))
    return field / np.sqrt(sum(slope**2 for slope in np.gradient(field)) + (0.2 / scale) ** 2)


def plane(rng: Generator, shape: Sequence[int]) -> np.ndarray:
    """Return the signed distance in voxels to a random plane through the block; half lie across an axis."""
    normal = direction(rng) if chance(rng, 0.5) else np.eye(3)[rng.integers(3)] * rng.choice([-1, 1])
    z, y, x = (
        ((np.arange(size) - rng.uniform(0.15, 0.85) * size) * slope).astype(np.float32)
        for size, slope in zip(shape, normal, strict=True)
    )
    return z[:, None, None] + y[:, None] + x
