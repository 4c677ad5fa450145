"""Training batches. A patch is a function of the seed and its number alone, so a resumed run sees the same data."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from VesselSegLogic.normalisation import NORMALISATIONS

from .data.patches import StoredCase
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


@dataclass(frozen=True)
class Material:
    """What a run learns from: labelled `cases`, and simulation from `sources` for `simulated_share` of the patches."""

    sources: Sources = field(default_factory=Sources)
    cases: Sequence[StoredCase] = ()
    simulated_share: float = 1.0


class Batches(torch.utils.data.Dataset):
    """Simulated patches are cut from a rolling set of scenes: rendering is slow, and composing a patch is quick."""

    def __init__(self, recipe: Recipe, stage: Stage, material: Material, seed: int) -> None:
        self.settings = recipe.model
        self.augmentation = recipe.augmentation
        self.stage = stage
        self.material = material
        self.seed = seed
        self.simulator = SIMULATORS[recipe.model.modality](material.sources, stage.emphasis)

    def __getitem__(self, number: int) -> tuple[Tensor, ...]:
        """Return images, labels and loss weights, each (batch, 1, z, y, x)."""
        size = self.stage.batch
        parts = zip(*map(self._patch, range(number * size, (number + 1) * size)), strict=True)
        image, label, weight = (torch.from_numpy(np.stack(part, dtype=np.float32))[:, None] for part in parts)
        return NORMALISATIONS[self.settings.normalisation].compress(image), label, weight

    def _patch(self, number: int) -> Patch:
        rng, shape, cases = np.random.default_rng([self.seed, 0, number]), tuple(self.stage.patch), self.material.cases
        if cases and rng.random() >= self.material.simulated_share:
            patch = cases[number % len(cases)].patch(rng, shape, self.settings, self.stage.emphasis)
        else:
            scene = self._scene(number // PATCHES_PER_SCENE + number * 5 % SCENES_IN_USE)
            patch = self.simulator.patch(rng, scene, shape)
            if self.settings.normalisation == "z-score":
                patch = patch._replace(image=(patch.image - 1) / BRAIN_DEVIATION)
        return self.augmentation.apply(rng, patch)

    @functools.cached_property
    def _scene(self) -> Callable[[int], Scene]:
        """Made on first use, in the process that needs it: a cache cannot be sent to a worker."""
        return functools.lru_cache(maxsize=SCENES_IN_USE + 4)(self._render)

    def _render(self, number: int) -> Scene:
        rng = np.random.default_rng([self.seed, 1, number])
        shape = tuple(size + SCENE_MARGIN for size in self.stage.patch)
        return self.simulator.scene(rng, Block.random(rng, shape, self.settings.spacing_mm))
