"""The `vesselseg-train` command. The heavy imports wait until a subcommand runs."""

import argparse
import importlib
from collections.abc import Sequence
from pathlib import Path

from VesselSegLogic.commands import add_compute_options, positive, run_command
from VesselSegLogic.evaluate_command import add_labels_option


def share(text: str) -> float:
    if not 0 <= float(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not from 0 to below 1")
    return float(text)


def seed(text: str) -> int:
    if not 0 <= int(text) < 2**30:
        raise argparse.ArgumentTypeError(f"{text} is negative or too large")
    return int(text)


def add_training_options(command: argparse.ArgumentParser, needs_data: bool = False) -> None:
    command.add_argument("--recipe", required=True, help="tof, cta, tof-paper, cta-paper or a .toml file")
    command.add_argument("--output", required=True, type=Path, metavar="RUN_DIR", help="a rerun goes on in it")
    command.add_argument("--data", required=needs_data, type=Path, metavar="DIR", help="your labelled scans")
    add_labels_option(command)
    command.add_argument("--scans", type=Path, metavar="DIR", help="the input of a batch in --data, if not beside it")
    command.add_argument("--simulated", type=share, metavar="SHARE", help="mix this share of simulation into --data")
    command.add_argument("--sources", type=Path, help="the simulation's real trees and heads: a folder or packed file")
    length = command.add_mutually_exclusive_group()
    length.add_argument("--minutes", type=positive(float), help="fit a run's whole schedule into this time")
    length.add_argument("--steps", type=positive(int), help="or into this many steps (default: the recipe's)")
    command.add_argument("--patch", type=positive(int), metavar="SIDE", help="cubic patches instead of the recipe's")
    command.add_argument("--batch", type=positive(int), metavar="N", help="patches for each step of each process")
    command.add_argument("--seed", type=seed, default=0)
    command.add_argument("--workers", type=positive(int), default=0, help="make patches in this many extra processes")
    add_compute_options(command)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="vesselseg-train", description="Train VesselSeg's networks.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, purpose: str) -> argparse.ArgumentParser:
        def run(arguments: argparse.Namespace) -> None:
            getattr(importlib.import_module(".commands", __package__), name.replace("-", "_"))(arguments)

        command = commands.add_parser(name, help=purpose)
        command.set_defaults(run=run)
        return command

    fit = add("fit", "train a model into RUN_DIR/model.pt, or go on with a stopped run")
    folds = add("cross-validate", "train five models, and score each patient by the one that never saw them")
    for command in (fit, folds):
        add_training_options(command, needs_data=command is folds)
        command.add_argument("--init", metavar="bundled|FILE", help="start from this model")
    fit.add_argument("--fold", choices=[*"12345", "all"], help="the fifth of the patients to hold out (1), or use all")

    command = add("ablate", "train the variants in the tables of the recipe's paper, on equal budgets")
    add_training_options(command)
    command.set_defaults(init=None)
    command.add_argument("--seeds", type=positive(int), default=3, metavar="N", help="runs of each variant (3)")
    command.add_argument("--only", nargs="+", default=[], metavar="VARIANT", help="beside the base, only these")

    command = add("pack", "put the sources, with their partial labels, into one file")
    command.add_argument("--sources", required=True, type=Path, metavar="DIR")
    command.add_argument("--output", required=True, type=Path, metavar="FILE")
    return run_command(parser, argv)
