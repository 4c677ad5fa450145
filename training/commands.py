"""What the subcommands of `vesselseg-train` do."""

import argparse
import contextlib
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from VesselSegLogic.devices import choose_device, cpu_threads
from VesselSegLogic.errors import VesselSegError
from VesselSegLogic.files import remove_drafts
from VesselSegLogic.memory import memory_reused
from VesselSegLogic.model import load_model
from VesselSegLogic.tables import aligned, write_table
from VesselSegLogic.weights import bundled_path

from . import ablation, sources, team
from .loop import Budget
from .recipe import Recipe, load_recipe
from .study import Study

STORE = ".prepared-scans"
Folds = list[list[str]]


def fit(arguments: argparse.Namespace) -> None:
    with _study(arguments) as (study, recipe, folds):
        held_out = [] if arguments.fold == "all" or not all(folds) else folds[int(arguments.fold or 1) - 1]
        if arguments.fold not in (None, "all"):
            _need_patients(folds, len(folds))
        if study.cohort:
            count = len(study.cohort.pairs) - len(held_out)
            rest = f"validating on {len(held_out)}" if held_out else "with none held out: the curves are of those too"
            _say(f"Training on {count} scans, {rest}.")
        run = study.fit(recipe, arguments.output, arguments.seed, held_out)
        _say(f"Wrote {run.folder / 'model.pt'} after {run.step} steps.")
        if held_out and team.rank() == 0:
            models = {"start": _start_path(arguments, recipe)} if study.start else {}
            models["trained"] = run.folder / "model.pt"
            scores = {name: study.score(path, recipe.model.modality, held_out) for name, path in models.items()}
            rows = [{"model": name} | row for name in scores for row in scores[name]]
            write_table(run.folder / "validation.csv", list(rows[0]), rows)
            means = (f"{name} {np.mean([row['dice'] for row in scores[name]]):.3f}" for name in scores)
            _say(f"Mean Dice on the held-out scans: {', '.join(means)}.")


def cross_validate(arguments: argparse.Namespace) -> None:
    with _study(arguments) as (study, recipe, folds):
        from VesselSegLogic.evaluation import summarise

        _need_patients(folds, len(folds))
        rows = []
        for number, held_out in enumerate(folds, 1):
            _say(f"Fold {number} of {len(folds)}")
            run = study.fit(recipe, arguments.output / f"fold-{number}", arguments.seed, held_out)
            if team.rank() == 0:
                scores = study.score(run.folder / "model.pt", recipe.model.modality, held_out)
                rows += [{"fold": number} | row for row in scores]
        if rows:
            write_table(arguments.output / "cases.csv", list(rows[0]), rows)
            figures = [{name: row[name] for name in row if name not in ("fold", "case")} for row in rows]
            _publish(arguments.output / "metrics.csv", summarise(figures))


def ablate(arguments: argparse.Namespace) -> None:
    with _study(arguments) as (study, recipe, folds):
        if study.cohort:
            _need_patients(folds, 2)
        seeds = range(arguments.seed, arguments.seed + arguments.seeds)
        table = ablation.ablate(study, recipe, arguments.output, seeds, folds[0], arguments.only)
        if team.rank() == 0:
            _publish(arguments.output / "table.csv", table)


def pack(arguments: argparse.Namespace) -> None:
    arrays = sources.gather(arguments.sources)
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    sources.pack(arrays, arguments.output)
    print(f"Wrote {arguments.output} ({arguments.output.stat().st_size / 2**20:.0f} MiB).")


@contextlib.contextmanager
def _study(arguments: argparse.Namespace) -> Iterator[tuple[Study, Recipe, Folds]]:
    """Check all input before any training. The prepared copies of the scans are removed at the end."""
    recipe, store = load_recipe(arguments.recipe), arguments.output / STORE
    if not arguments.data and (arguments.labels or arguments.scans or arguments.simulated is not None):
        raise VesselSegError("--labels, --scans and --simulated are about your own scans; give those with --data.")
    start = load_model(_start_path(arguments, recipe)) if arguments.init else None
    if start and arguments.data:
        recipe = recipe.for_fine_tuning()
    with team.joined(arguments.device), cpu_threads(arguments.threads), memory_reused():
        if arguments.patch or arguments.batch:
            recipe = recipe.with_patches(arguments.patch and [arguments.patch] * 3, arguments.batch)
        elif choose_device(arguments.device).type == "cpu" and recipe.for_cpu() != recipe:
            recipe = recipe.for_cpu()
            _say(
                f"The recipe's patches need a GPU, so they are {recipe.stages[-1].patch} here; --patch overrides that."
            )
        arguments.output.mkdir(parents=True, exist_ok=True)
        team.by_first(lambda: remove_drafts(arguments.output))
        if not arguments.sources and (arguments.simulated or not arguments.data):
            _say("No --sources: the backgrounds will be synthetic, which transfers less well to real scans.")
        study = Study(
            Budget(arguments.steps or recipe.steps, arguments.minutes),
            sources.load_sources(arguments.sources) if arguments.sources else sources.Sources(),
            simulated_share=arguments.simulated or 0.0,
            start=start,
            device=arguments.device,
            workers=arguments.workers,
            report=_say,
        )
        try:
            folds: Folds = [[]]
            if arguments.data:
                from .data.cohort import Cohort  # needs SimpleITK, which simulation does not
                from .data.folds import folds_of

                options = {"labels": arguments.labels, "scans": arguments.scans, "report": _say}
                cohort = team.by_first(lambda: Cohort.prepare(arguments.data, store, recipe.model, **options))
                folds = team.by_first(lambda: folds_of(cohort.pairs, arguments.seed, arguments.output / "folds.json"))
                study = replace(study, cohort=cohort)
            yield study, recipe, folds
        finally:
            if team.rank() == 0:
                shutil.rmtree(store, ignore_errors=True)


def _start_path(arguments: argparse.Namespace, recipe: Recipe) -> Path:
    return bundled_path(recipe.model.modality) if arguments.init == "bundled" else Path(arguments.init)


def _need_patients(folds: Folds, least: int) -> None:
    if (count := sum(map(bool, folds))) < max(least, 2):
        raise VesselSegError(f"Holding patients out needs --data with {max(least, 2)} or more, and there are {count}.")


def _publish(path: Path, rows: Sequence[dict]) -> None:
    write_table(path, list(rows[0]), rows)
    _say(aligned([list(rows[0]), *(list(row.values()) for row in rows)]))
    _say(f"Wrote {path}.")


def _say(line: str) -> None:
    if team.rank() == 0:
        print(line, flush=True)
