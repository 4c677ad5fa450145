"""The papers' tables: each variant of a recipe, trained on the same budget with several seeds."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from VesselSegLogic.errors import VesselSegError
from VesselSegLogic.files import write_json
from VesselSegLogic.networks import fold
from VesselSegLogic.tables import write_table

from . import team
from .batches import Material
from .recipe import Recipe
from .simulation.scene import Emphasis
from .study import Study
from .validation import Validation

BASE = "base"
METRICS = ("dice", "precision", "recall")
SCORED_PATCHES = 160


def variants(recipe: Recipe) -> dict[str, Recipe]:
    """Return the recipe with its paper's best loss, and each of the paper's changes to that."""
    architecture = recipe.model.architecture
    is_dual_path = architecture["name"] == "dual-path"
    base = replace(recipe, loss=replace(recipe.loss, terms={"focal-tversky" if is_dual_path else "squared-dice": 1.0}))

    def network(**options: Any) -> Recipe:
        return replace(base, model=replace(base.model, architecture=architecture | options))

    def loss(**options: Any) -> Recipe:
        return replace(base, loss=replace(base.loss, **options))

    if is_dual_path:
        return {
            BASE: base,
            "no-mip-path": network(slabs=[]),
            "one-mip-direction": network(slabs=architecture["slabs"][:1]),
            "no-inception": network(inception=False),
            "no-attention": network(attention=False),
            "dice-loss": loss(terms={"dice": 1.0}),
            "tversky-loss": loss(terms={"tversky": 1.0}),
            **{f"mip-weight-{weight}": loss(mip_weight=weight) for weight in (0.1, 0.5, 0.9)},
        }
    return {
        BASE: base,
        "20-layers": network(layers=20),
        "elu": network(activation="elu"),
        "prelu": network(activation="prelu"),
        "no-dilation": network(dilation=False),
        "no-inception": network(inception=False),
        "no-up-skips": network(up_skips=False),
        "no-cascade": replace(base, stages=[replace(stage, emphasis=Emphasis()) for stage in base.stages]),
        "cross-entropy": loss(terms={"cross-entropy": 1.0}),
    }


def ablate(
    study: Study, recipe: Recipe, folder: Path, seeds: Sequence[int], held_out: Sequence[str], only: Sequence[str] = ()
) -> list[dict[str, Any]]:
    """Train what is not yet done, write `runs.csv`, and return each variant's mean and deviation over the seeds."""
    recipes = variants(recipe)
    if unknown := set(only) - set(recipes):
        raise VesselSegError(f"There is no variant {', '.join(sorted(unknown))}; choose from {', '.join(recipes)}.")
    names = [name for name in recipes if not only or name in (BASE, *only)]
    patches = None if study.cohort else Validation(recipe, Material(study.sources), SCORED_PATCHES)

    def figures(name: str, seed: int) -> dict[str, float]:
        result = folder / name / f"seed-{seed}" / "figures.json"
        if team.by_first(result.exists):
            return json.loads(result.read_bytes())
        study.report(f"{name}, seed {seed}")
        run = study.fit(recipes[name], result.parent, seed, held_out, watched=False)

        def score() -> dict[str, float]:
            if patches:
                rows = [patches.figures(patches.logits(fold(run.averaged)))]
            else:
                rows = study.score(run.folder / "model.pt", recipe.model.modality, held_out)
            means = {metric: float(np.mean([row[metric] for row in rows])) for metric in METRICS}
            write_json(result, means)
            return means

        return team.by_first(score)

    runs: list[dict[str, Any]] = [
        {"variant": name, "seed": seed, **figures(name, seed)} for seed in seeds for name in names
    ]
    team.by_first(lambda: write_table(folder / "runs.csv", list(runs[0]), runs))
    table = []
    for name in names:
        row: dict[str, Any] = {"variant": name}
        for metric in METRICS:
            values = [run[metric] for run in runs if run["variant"] == name]
            row |= {
                metric: float(np.mean(values)),
                f"{metric}_sd": float(np.std(values, ddof=1)) if len(values) > 1 else "",
            }
        table.append(row)
    return table
