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


def whole_process(path: Path) -> tuple[float, float]:
    """Return the seconds from start to written mask, and the peak of resident memory in GiB."""
    # Started through a bare interpreter, because a child inherits its parent's peak of memory.
    measure = (
        "import resource, subprocess, sys, time; started = time.perf_counter(); "
        "subprocess.run(sys.argv[1:], check=True, capture_output=True); "
        "print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20)"
    )
    with tempfile.TemporaryDirectory() as folder:
        command = ["-m", "VesselSegLogic", "segment", str(path), "--output", f"{folder}/mask.nii.gz", "--device", "cpu"]
        seconds, gib = subprocess.check_output([sys.executable, "-c", measure, sys.executable, *command]).split()
    return float(seconds), float(gib)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", nargs="+", type=Path)
    print(f"{os.cpu_count()} cores, torch {torch.__version__}")
    print("| Scan | Whole process | Memory | nnU-Net's network | Ratio |")
    for path in parser.parse_args().scans:
        scan = read_scan(path)
        shape, modality = scan.values.shape, decide_modality(scan).name
        del scan
        times, memories = zip(*(whole_process(path) for _ in range(RUNS)), strict=True)
        ours, theirs = statistics.median(times), nnunet_seconds(shape, NNUNET_TILES[modality])
        name = f"{modality.upper()}, {' x '.join(map(str, shape[::-1]))}{', DICOM' if path.is_dir() else ''}"
        print(f"| {name} | {ours:.1f} s | {max(memories):.2f} GiB | {theirs:.0f} s | {theirs / ours:.0f} |", flush=True)


if __name__ == "__main__":
    main()
