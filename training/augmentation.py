"""Turning and scaling finished patches. Flips are always made, when a patch is cut from its scene."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import ndimage
from scipy.spatial.transform import Rotation

from .simulation.scene import Patch


@dataclass(frozen=True)
class Augmentation:
    """Up to `rotation_degrees` either way about the z axis, and a magnification within `scaling`."""

    rotation_degrees: float = 0.0
    scaling: Sequence[float] = (1.0, 1.0)

    def apply(self, rng: Generator, patch: Patch) -> Patch:
        if self == Augmentation():
            return patch
        turn = Rotation.from_rotvec([rng.uniform(-1, 1) * self.rotation_degrees, 0, 0], degrees=True)
        matrix = turn.as_matrix() / rng.uniform(min(self.scaling), max(self.scaling))
        middle = (np.array(patch.image.shape) - 1) / 2
        offset = middle - matrix @ middle
        return Patch(*(ndimage.affine_transform(part, matrix, offset, order=1, mode="mirror") for part in patch))
