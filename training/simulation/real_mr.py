"""Crops of real MR heads, to draw vessels into."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from .fields import along_axes, chance, linear_matrix


@dataclass(frozen=True)
class MrHead:
    """`values` over `brain` is multiples of brain. `labels` are partial labels, with 0 for certain background."""

    values: np.ndarray
    brain: float
    labels: np.ndarray

    @cached_property
    def _places(self) -> list[np.ndarray]:
        """Voxels to centre a crop on: any tissue, fat, the fat of the face and skull base, and real vessels."""
        values, labels = self.values[::3, ::3, ::3] / self.brain, self.labels[::3, ::3, ::3]
        fat = (values > 1.35) & (labels == 0)
        kinds = (values > 0.5, fat, fat[: len(fat) // 3], labels == 1)
        return [np.argwhere(kind) * 3 for kind in kinds if kind.any()]

    def crop(self, rng: Generator, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Return a random crop in multiples of brain, often magnified as a finer scan would be, and its labels."""
        places = self._places[rng.integers(len(self._places))]
        centre = places[rng.integers(len(places))]
        steps = np.ones(3) if chance(rng, 0.4) else rng.uniform(0.65, 1.1) * np.array([rng.uniform(1, 1.3), 1, 1])
        box, positions = [], []
        for middle, step, size, limit in zip(centre, steps, shape, self.values.shape, strict=True):
            span = min(int(size * step) + 1, limit)
            start = int(np.clip(middle - rng.uniform(0.25, 0.75) * span, 0, limit - span))
            box.append(slice(start, start + span))
            positions.append(np.minimum(np.arange(size) * step, span - 1))
        values, labels = self.values[tuple(box)], self.labels[tuple(box)]
        for axis, along in enumerate(positions):
            labels = labels.take(np.rint(along).astype(int), axis)
        matrices = [linear_matrix(along, span) for along, span in zip(positions, values.shape, strict=True)]
        return along_axes(values, matrices) / np.float32(self.brain), labels
