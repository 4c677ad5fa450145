"""The subcommand `evaluate`."""

import argparse
from pathlib import Path
from typing import Any

from .commands import libraries_silenced
from .errors import VesselSegError, all_faults


def evaluate_command(arguments: argparse.Namespace) -> None:
    from .evaluation import Score, pair_up, score_pair, summarise
    from .tables import aligned, write_table
    from .writing import check_folder

    if arguments.output:
        check_folder(arguments.output)
    methods = {"mask": arguments.mask} | ({"other": arguments.compare} if arguments.compare else {})
    pairs = {method: pair_up(masks, arguments.label) for method, masks in methods.items()}
    scores: dict[str, list[Score]] = {method: [] for method in methods}
    faults = []
    for method in methods:
        for case, mask, label in pairs[method]:
            try:
                with libraries_silenced():
                    scores[method].append(score_pair(mask, label, arguments.labels, case))
            except VesselSegError as error:
                faults.append(str(error))
    if faults:
        raise all_faults(faults)

    summary = summarise(*([score.figures for score in scores[method]] for method in methods))
    if (count := len(scores["mask"])) == 1:
        print(
            aligned(
                [[row["metric"], *(row[name] for name in ("mean", "other_mean") if name in row)] for row in summary]
            )
        )
    else:
        print(f"{count} cases; low and high bound the 95% confidence interval.")
        print(aligned([list(summary[0]), *(list(row.values()) for row in summary)]))
    if folder := arguments.output:
        named = [({"method": method, "case": score.case}, score) for method in methods for score in scores[method]]
        cases = [names | score.figures for names, score in named]
        curves = [
            names | {"threshold": threshold, "precision": precision, "recall": recall}
            for names, score in named
            for threshold, precision, recall in zip(*score.curve, strict=True)
        ]
        tables: dict[str, list] = {"cases.csv": cases, "metrics.csv": summary, "precision-recall.csv": curves}
        for name, rows in tables.items():
            write_table(folder / name, list(rows[0]), rows)
        print(f"Wrote {', '.join(tables)} in {folder}.")


def add_evaluate_command(commands: Any) -> None:
    command = commands.add_parser("evaluate", help="score a mask against a label, or a folder against a folder")
    command.set_defaults(run=evaluate_command)
    command.add_argument("mask", type=Path, metavar="MASK", help="a mask, a probability, or a folder of them")
    command.add_argument("label", type=Path, metavar="LABEL", help="the truth; in folders, names pair the files")
    command.add_argument("--compare", type=Path, metavar="OTHER", help="a second method's masks, for a paired t-test")
    add_labels_option(command)
    command.add_argument("--output", type=Path, metavar="DIR", help="gets the figures and curves as CSV files")


def add_labels_option(command: argparse.ArgumentParser) -> None:
    help_text = "the labels or segments that are vessel (default: all)"
    command.add_argument("--labels", nargs="+", default=[], metavar="NAME|VALUE", help=help_text)
