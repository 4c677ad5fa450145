"""Time the whole command beside nnU-Net's network alone: `python -m benchmarks.speed SCAN ...`. Needs MONAI."""

import argparse
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from monai.networks.nets import DynUNet

from VesselSegLogic import read_scan
from VesselSegLogic.modality import decide_modality

NNUNET_TILES = {"tof": (64, 192, 160), "cta": (96, 160, 128)}
RUNS = 3


def nnunet_seconds(shape: tuple[int, ...], tile: tuple[int, ...]) -> float:
    """Random weights, one fold, no mirroring: the best time of a tile, times the tiles at half overlap."""
    strides = [1, 2, 2, 2, 2, 2]
    network = DynUNet(3, 1, 2, [3] * 6, strides, strides[1:], filters=[32, 64, 128, 256, 320, 320]).eval()
    times = []
    with torch.inference_mode():
        for _ in range(RUNS):
            image, started = torch.randn(1, 1, *tile), time.perf_counter()
            network(image)
            times.append(time.perf_counter() - started)
    return min(times) * math.prod(
        math.ceil(max(size - side, 0) / (side / 2)) + 1 for size, side in zip(shape, tile, strict=True)
    )


def whole_process(*arguments: Path | str) -> tuple[float, float]:
    """Return a command's median seconds from start to exit, and its peak of resident memory in GiB."""
    # Started through a bare interpreter, because a child inherits its parent's peak of memory.
    measure = (
        "import resource, subprocess, sys, time; started = time.perf_counter(); "
        "subprocess.run(sys.argv[1:], check=True, capture_output=True); "
        "print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20)"
    )
    command = [sys.executable, "-c", measure, sys.executable, "-m", "VesselSegLogic", *arguments]
    times, memories = zip(*(map(float, subprocess.check_output(command).split()) for _ in range(RUNS)), strict=True)
    return statistics.median(times), max(memories)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", nargs="+", type=Path)
    print(f"{os.cpu_count()} cores, torch {torch.__version__}")
    print("| Scan | `segment` | Memory | nnU-Net's network | Ratio | `measure` |")
    for path in parser.parse_args().scans:
        scan = read_scan(path)
        shape, modality = scan.values.shape, decide_modality(scan).name
        with tempfile.TemporaryDirectory() as folder:
            ours, gib = whole_process("segment", path, "--output", f"{folder}/mask.nii.gz", "--device", "cpu")
            measuring, _ = whole_process("measure", f"{folder}/mask.nii.gz", "--output", folder)
        theirs = nnunet_seconds(shape, NNUNET_TILES[modality])
        name = f"{modality.upper()}, {' x '.join(map(str, shape[::-1]))}{', DICOM' if path.is_dir() else ''}"
        cells = (
            name,
            f"{ours:.1f} s",
            f"{gib:.2f} GiB",
            f"{theirs:.0f} s",
            f"{theirs / ours:.0f}",
            f"{measuring:.1f} s",
        )
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
