"""The `vesselseg-train` command."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from VesselSegLogic.commands import add_compute_options, positive, run_command


def fit(arguments: argparse.Namespace) -> None:
    from VesselSegLogic.devices import cpu_threads
    from VesselSegLogic.model import load_model
    from VesselSegLogic.weights import bundled_path

    from .loop import Budget, Run
    from .recipe import load_recipe
    from .sources import Sources, load_sources

    recipe = load_recipe(arguments.recipe)
    start = None
    if arguments.init:
        start = load_model(bundled_path(recipe.model.modality) if arguments.init == "bundled" else Path(arguments.init))
    run = Run(recipe, arguments.output, seed=arguments.seed, device=arguments.device, start=start)
    if not arguments.sources:
        print("No --sources: the backgrounds will be synthetic, which transfers less well to real scans.")
    sources = load_sources(arguments.sources) if arguments.sources else Sources()
    budget = Budget(arguments.steps or recipe.steps, arguments.minutes)
    with cpu_threads(arguments.threads):
        path = run.fit(sources, budget, workers=arguments.workers, report=lambda line: print(line, flush=True))
    print(f"Wrote {path} after {run.step} steps.")


def pack(arguments: argparse.Namespace) -> None:
    from . import sources

    arrays = sources.gather(arguments.sources)
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    sources.pack(arrays, arguments.output)
    print(f"Wrote {arguments.output} ({arguments.output.stat().st_size / 2**20:.0f} MiB).")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="vesselseg-train", description="Train VesselSeg's networks.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    command = commands.add_parser("fit", help="train a model, or go on with a stopped run")
    command.set_defaults(run=fit)
    command.add_argument("--recipe", required=True, help="tof, cta, tof-paper, cta-paper or a .toml file")
    command.add_argument("--output", required=True, type=Path, metavar="RUN_DIR", help="gets model.pt")
    command.add_argument("--sources", type=Path, help="the real trees and backgrounds: a folder or a packed file")
    command.add_argument("--init", metavar="bundled|FILE", help="start from this model")
    length = command.add_mutually_exclusive_group()
    length.add_argument("--minutes", type=positive(float), help="fit the whole schedule into this time")
    length.add_argument("--steps", type=positive(int), help="or into this many steps (default: the recipe's)")
    command.add_argument("--seed", type=int, default=0)
    command.add_argument("--workers", type=positive(int), default=0, help="simulate in this many extra processes")
    add_compute_options(command)

    command = commands.add_parser("pack", help="put the sources, with their partial labels, into one file")
    command.set_defaults(run=pack)
    command.add_argument("--sources", required=True, type=Path, metavar="DIR")
    command.add_argument("--output", required=True, type=Path, metavar="FILE")
    return run_command(parser, argv)
