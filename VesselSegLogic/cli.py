"""The `vesselseg` command. The heavy imports wait until a subcommand needs them."""

import argparse
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import __version__
from .commands import add_compute_options, run_command


def show_progress(stage: str, share: float) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[K{stage} {share:.0%}" if share < 1 else "\r\x1b[K", end="", file=sys.stderr, flush=True)


def segment_command(arguments: argparse.Namespace) -> None:
    started = time.perf_counter()
    from .reading import read_scan
    from .writing import check_output, write_image

    inputs = [path for path in (arguments.input, arguments.weights) if path]
    check_output(arguments.output, *inputs)
    if arguments.save_scan:
        check_output(arguments.save_scan, *inputs, arguments.output)
    with ThreadPoolExecutor(1) as pool:  # the file is read while torch is imported
        reading = pool.submit(read_scan, arguments.input, series=arguments.series)
        from .pipeline import segment

        scan = reading.result()
    result = segment(
        scan,
        modality=arguments.modality,
        weights=arguments.weights,
        device=arguments.device,
        threads=arguments.threads,
        progress=show_progress,
    )
    result.save(arguments.output)
    if arguments.save_scan:
        write_image(scan, arguments.save_scan)
    for warning in result.warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    print(f"Modality: {result.modality}")
    seconds = time.perf_counter() - started
    print(f"Wrote {arguments.output}: {result.volume_ml:.1f} ml of vessels, in {seconds:.1f} s on the {result.device}.")


def demo_command(arguments: argparse.Namespace) -> None:
    from .demo import run_demo

    for modality in [arguments.modality] if arguments.modality else ["tof", "cta"]:
        print(run_demo(modality, arguments.output))


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="vesselseg", description="Segment the vessels in head TOF-MRA and CTA.")
    parser.add_argument("--version", action="version", version=f"VesselSeg {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    command = commands.add_parser("segment", help="write the vessel mask of one scan")
    command.set_defaults(run=segment_command)
    command.add_argument("input", type=Path, metavar="INPUT", help="NIfTI, NRRD, MetaImage or a DICOM folder")
    command.add_argument("--output", required=True, type=Path, metavar="MASK", help=".nii.gz, .nii, .nrrd or .mha")
    command.add_argument("--modality", choices=("auto", "tof", "cta"), default="auto", help="auto reads tags or values")
    command.add_argument("--weights", type=Path, metavar="FILE", help="a model file to use instead of the bundled one")
    command.add_argument("--series", help="which series to take from a DICOM folder that has several")
    command.add_argument("--save-scan", type=Path, metavar="FILE", help="also write the scan, on the mask's grid")
    add_compute_options(command)

    command = commands.add_parser("demo", help="segment the shipped simulated scans and score them")
    command.set_defaults(run=demo_command)
    command.add_argument("--output", type=Path, default=Path("vesselseg-demo"), metavar="DIR", help="%(default)s")
    command.add_argument("--modality", choices=("tof", "cta"), help="run only this one")
    return run_command(parser, argv)
