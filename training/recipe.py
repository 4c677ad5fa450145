"""Recipes: a model's settings, its loss, its optimiser and the stages of its training, from a TOML file."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path

from VesselSegLogic.errors import VesselSegError
from VesselSegLogic.model import ModelSettings

from .augmentation import Augmentation
from .losses import Loss
from .optimiser import Optimisation
from .simulation.scene import Emphasis

RECIPE_FOLDER = Path(__file__).parent / "recipes"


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
