"""The `vesselseg` command. The heavy imports wait until a subcommand needs them."""

import argparse
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from pathlib import Path
from typing import Any

from . import __version__
from .commands import add_compute_options, importing_torch, libraries_silenced, run_command
from .errors import VesselSegError
from .evaluate_command import add_evaluate_command
from .mask_commands import add_mask_commands

HEADER_SECONDS = 0.05  # enough for a bad header to be refused without waiting for torch


def show_progress(stage: str, share: float) -> None:
    if sys.stderr.isatty():
        bar = f"[{'#' * int(30 * share):<30}] {share:4.0%}  {stage}" if share < 1 else ""
        print(f"\r\x1b[K{bar}\r", end="", file=sys.stderr, flush=True)


def segmentation_options(arguments: argparse.Namespace) -> dict[str, Any]:
    names = ("modality", "weights", "sensitivity", "device", "threads")
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def segment_command(arguments: argparse.Namespace) -> None:
    started = time.perf_counter()
    from .reading import read_scan
    from .writing import ENDINGS, check_output, write_image

    inputs = [path for path in (arguments.input, arguments.weights) if path]
    check_output(arguments.output, *inputs)
    inputs.append(arguments.output)
    for path, endings in (
        (arguments.save_scan, ENDINGS),
        (arguments.save_probability, ENDINGS),
        (arguments.picture, (".png",)),
    ):
        if path:
            check_output(path, *inputs, endings=endings)
            inputs.append(path)
    with libraries_silenced(), importing_torch(), ThreadPoolExecutor(1) as pool:
        reading = pool.submit(read_scan, arguments.input, series=arguments.series)
        if wait([reading], HEADER_SECONDS).done:
            reading.result()
        from .cleanup import CERTAIN
        from .picture import write_picture
        from .pipeline import segment

        scan = reading.result()
    try:
        result = segment(scan, progress=show_progress, float32=arguments.float32, **segmentation_options(arguments))
    finally:
        show_progress("", 1)
    result.save(arguments.output)
    if arguments.save_scan:
        write_image(scan, arguments.save_scan)
    if arguments.save_probability:
        write_image(replace(scan, values=result.probability.astype("float32") / CERTAIN), arguments.save_probability)
    if arguments.picture:
        write_picture(scan, result.mask, arguments.picture)
    for warning in result.warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    print(f"Modality: {result.modality}")
    seconds = time.perf_counter() - started
    print(f"Wrote {arguments.output}: {result.volume_ml:.1f} ml of vessels, in {seconds:.1f} s on the {result.device}.")


def batch_command(arguments: argparse.Namespace) -> None:
    from .batch.records import SUMMARY
    from .batch.report import REPORT
    from .batch.runner import run_batch

    result = run_batch(
        arguments.input,
        arguments.output,
        include=arguments.include,
        measure=arguments.measure,
        scheduler=arguments.scheduler,
        progress=show_progress,
        **segmentation_options(arguments),
    )
    for line in result.skipped:
        print(f"Skipped {line}")
    for record in result.records:
        for warning in record.warnings:
            print(f"Warning: {record.case}: {warning}", file=sys.stderr)
    for record in result.failed:
        print(f"Failed: {record.case}: {record.error}", file=sys.stderr)
    done = len(result.records) - result.up_to_date - len(result.failed)
    print(f"{done} segmented, {result.up_to_date} already there; see {SUMMARY} and {REPORT} in {arguments.output}.")
    if result.failed:
        raise VesselSegError(f"{len(result.failed)} of {len(result.records)} cases failed; the reasons are above.")


def demo_command(arguments: argparse.Namespace) -> None:
    from .demo import run_demo

    for modality in [arguments.modality] if arguments.modality else ["tof", "cta"]:
        print(run_demo(modality, arguments.output))


def add_segmentation_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("--modality", choices=("auto", "tof", "cta"), default="auto", help="auto reads tags or values")
    command.add_argument("--weights", type=Path, metavar="FILE", help="a model file to use instead of the bundled one")
    command.add_argument("--sensitivity", type=float, metavar="0..100", help="more takes in fainter branches (50)")
    add_compute_options(command)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="vesselseg", description="Segment the vessels in head TOF-MRA and CTA.")
    parser.add_argument("--version", action="version", version=f"VesselSeg {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    command = commands.add_parser("segment", help="write the vessel mask of one scan")
    command.set_defaults(run=segment_command)
    command.add_argument("input", type=Path, metavar="INPUT", help="NIfTI, NRRD, MetaImage or a DICOM folder")
    command.add_argument(
        "--output", required=True, type=Path, metavar="MASK", help=".nii.gz, .nii, .nrrd, .seg.nrrd or .mha"
    )
    command.add_argument("--series", help="which series to take from a DICOM folder that has several")
    command.add_argument("--save-scan", type=Path, metavar="FILE", help="also write the scan, on the mask's grid")
    command.add_argument("--save-probability", type=Path, metavar="FILE", help="also write the probability, 0 to 1")
    command.add_argument("--picture", type=Path, metavar="PNG", help="also write three MIPs with the mask over them")
    command.add_argument("--float32", action="store_true", help="use no faster number format; for checking them")
    add_segmentation_options(command)

    command = commands.add_parser("batch", help="segment every scan in a folder; a rerun does only what is left")
    command.set_defaults(run=batch_command)
    command.add_argument("input", type=Path, metavar="INPUT_DIR", help="each file or DICOM folder in it is a case")
    command.add_argument("--output", required=True, type=Path, metavar="DIR", help="gets the masks, table and report")
    command.add_argument("--include", action="append", default=[], metavar="GLOB", help="take only these; may repeat")
    command.add_argument("--measure", action="store_true", help="also measure each mask, as the command measure does")
    command.add_argument("--scheduler", metavar="ADDRESS", help="spread the cases over this Dask cluster")
    add_segmentation_options(command)

    add_mask_commands(commands)
    add_evaluate_command(commands)

    command = commands.add_parser("demo", help="segment the shipped simulated scans and score them")
    command.set_defaults(run=demo_command)
    command.add_argument("--output", type=Path, default=Path("vesselseg-demo"), metavar="DIR", help="%(default)s")
    command.add_argument("--modality", choices=("tof", "cta"), help="run only this one")
    return run_command(parser, argv)
