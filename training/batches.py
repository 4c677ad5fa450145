"""Training batches. Each is a function of the seed and its number alone, so a resumed run sees the same data."""

import functools
from collections.abc import Callable
from typing import Protocol

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from VesselSegLogic.normalisation import NORMALISATIONS

from .recipe import Recipe, Stage
from .simulation.cta import CtaSimulator
from .simulation.scene import Block, Emphasis, Patch, Scene
from .simulation.tof import TofSimulator
from .sources import Sources

SCENE_MARGIN = 16  # voxels by which a scene is larger than a patch
PATCHES_PER_SCENE = 15
SCENES_IN_USE = 32
# Brain's place among a head's z-scores, which stands in for statistics that a single patch cannot give.
BRAIN_DEVIATION = 0.35


class Simulator(Protocol):
    def scene(self, rng: Generator, block: Block) -> Scene: ...

    def patch(self, rng: Generator, scene: Scene, shape: tuple[int, ...]) -> Patch: ...


SIMULATORS: dict[str, Callable[[Sources, Emphasis], Simulator]] = {"tof": TofSimulator, "cta": CtaSimulator}


class SimulatedBatches(torch.utils.data.Dataset):
    """Patches cut from a rolling set of scenes: rendering is slow, and composing a patch is quick."""

    def __init__(self, recipe: Recipe, stage: Stage, sources: Sources, seed: int) -> None:
        self.settings = recipe.model
        self.augmentation = recipe.augmentation
        self.stage = stage
        self.seed = seed
        self.simulator = SIMULATORS[recipe.model.modality](sources, stage.emphasis)
        self._scene = functools.lru_cache(maxsize=SCENES_IN_USE + 4)(self._render)

    def __getitem__(self, step: int) -> tuple[Tensor, ...]:
        """Return images, labels and loss weights, each (batch, 1, z, y, x)."""
        size = self.stage.batch
        patches = [self._patch(number) for number in range(step * size, (step + 1) * size)]
        return tuple(torch.from_numpy(np.stack(part, dtype=np.float32))[:, None] for part in zip(*patches, strict=True))

    def _patch(self, number: int) -> Patch:
        rng = np.random.default_rng([self.seed, 0, number])
        scene = self._scene(number // PATCHES_PER_SCENE + number * 5 % SCENES_IN_USE)
        image, label, weight = self.augmentation.apply(rng, self.simulator.patch(rng, scene, tuple(self.stage.patch)))
        if self.settings.normalisation == "z-score":
            image = (image - 1) / BRAIN_DEVIATION
        return Patch(NORMALISATIONS[self.settings.normalisation].compress(image), label, weight)

    def _render(self, number: int) -> Scene:
        rng = np.random.default_rng([self.seed, 1, number])
        shape = tuple(size + SCENE_MARGIN for size in self.stage.patch)
        return self.simulator.scene(rng, Block.random(rng, shape, self.settings.spacing_mm))
