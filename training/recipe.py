"""Recipes: a model's settings, its loss, its optimiser and the stages of its training, from a TOML file."""

import functools
import math
import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch

from VesselSegLogic.errors import VesselSegError
from VesselSegLogic.model import ModelSettings
from VesselSegLogic.networks import Network, build_network

from .augmentation import Augmentation
from .losses import Loss
from .optimiser import Optimisation
from .simulation.scene import Emphasis

RECIPE_FOLDER = Path(__file__).parent / "recipes"
FINE_TUNING_RATE = 0.4  # of the recipe's rates ...
FINE_TUNING_LENGTH = 0.1  # ... and of its steps


@dataclass(frozen=True)
class Stage:
    """A part of a run, which starts from the weights of the part before.

    Attributes:
        until: the share of the run at which it ends.
        patch: (z, y, x) in voxels.
        frozen_norm: use batch norm's running statistics, as inference does, instead of each small batch's.
    """

    name: str
    until: float
    patch: list[int]
    batch: int
    frozen_norm: bool = False
    emphasis: Emphasis = field(default_factory=Emphasis)


@dataclass(frozen=True)
class Recipe:
    name: str
    steps: int
    model: ModelSettings
    loss: Loss
    optimiser: Optimisation
    augmentation: Augmentation
    stages: list[Stage]

    def __post_init__(self) -> None:
        if not self.stages or self.steps < 1 or not 0 <= self.optimiser.snapshots_from < 1:
            raise ValueError("it needs a stage, steps of 1 or more, and snapshots_from below 1")
        multiple = self._outline.size_multiple
        for stage in self.stages:
            if len(stage.patch) != 3 or stage.batch < 1 or any(side < 1 or side % multiple for side in stage.patch):
                raise VesselSegError(
                    f"In {self.name}, a batch needs patches with three sides, multiples of {multiple}."
                )

    @functools.cached_property
    def _outline(self) -> Network:
        with torch.device("meta"):  # without memory
            return build_network(self.model.architecture)

    @property
    def tile_voxels(self) -> int:
        return self._outline.tile_voxels

    def for_cpu(self) -> "Recipe":
        """Halve the patches of stages that are meant for a GPU, until a step fits a laptop's memory."""

        def fitted(stage: Stage) -> Stage:
            halves = [side // 2 for side in stage.patch]
            if stage.batch * math.prod(stage.patch) <= self.tile_voxels / 2:
                return stage
            if any(side % self._outline.size_multiple for side in halves):
                return stage
            return fitted(replace(stage, patch=halves))

        return replace(self, stages=[fitted(stage) for stage in self.stages])

    def for_fine_tuning(self) -> "Recipe":
        """Return the last stage alone, shorter and gentler, and with the batch-norm statistics of the start."""
        optimiser = replace(
            self.optimiser,
            learning_rate=FINE_TUNING_RATE * self.optimiser.learning_rate,
            kernel_rate=FINE_TUNING_RATE * self.optimiser.kernel_rate,
            warm_up=max(self.optimiser.warm_up, 0.05),
        )
        stage = replace(self.stages[-1], name="fine-tuning", frozen_norm=True)
        return replace(self, steps=math.ceil(FINE_TUNING_LENGTH * self.steps), optimiser=optimiser, stages=[stage])

    def with_patches(self, patch: list[int] | None, batch: int | None) -> "Recipe":
        stages = [replace(stage, patch=patch or stage.patch, batch=batch or stage.batch) for stage in self.stages]
        return replace(self, stages=stages)

    def stage_at(self, progress: float) -> Stage:
        return next((stage for stage in self.stages if progress < stage.until), self.stages[-1])


def load_recipe(name: str) -> Recipe:
    """Read a shipped recipe by name, or any by the path of its file."""
    path = Path(name) if name.endswith(".toml") else RECIPE_FOLDER / f"{name}.toml"
    if not path.is_file():
        names = ", ".join(sorted(file.stem for file in RECIPE_FOLDER.glob("*.toml")))
        raise VesselSegError(f"There is no recipe {name}; choose one of {names}, or give a .toml file.")
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        stages = [Stage(**stage | {"emphasis": Emphasis(**stage.get("emphasis", {}))}) for stage in table.pop("stages")]
        return Recipe(
            name=path.stem,
            model=ModelSettings(**table.pop("model")),
            loss=Loss(**table.pop("loss")),
            optimiser=Optimisation(**table.pop("optimiser")),
            augmentation=Augmentation(**table.pop("augmentation", {})),
            stages=stages,
            **table,
        )
    except (ValueError, TypeError, KeyError) as error:
        raise VesselSegError(f"The recipe {path} has a wrong or missing entry: {error}.") from error
