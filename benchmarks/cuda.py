"""Check and time the GPU path: `python -m benchmarks.cuda [SCAN ...]`.

Without a scan it uses simulated blocks of a head's size, and then needs neither SimpleITK nor any file.
"""

import sys
import time

import numpy as np

from training.batches import SIMULATORS
from training.simulation.scene import Block, Emphasis
from training.sources import Sources
from VesselSegLogic import Scan, segment
from VesselSegLogic.metrics import dice

LEAST_DICE = 0.99
HEADS = {"tof": ((3, 4, 3), 0.6), "cta": ((3, 5, 4), 0.45)}  # blocks of 80 voxels along each axis, and their mm


def simulated(modality: str) -> Scan:
    rng, (counts, mm) = np.random.default_rng(0), HEADS[modality]
    simulator, block = SIMULATORS[modality](Sources(), Emphasis()), Block((80, 80, 80), np.full(3, mm), 0.7)
    images = [simulator.patch(rng, simulator.scene(rng, block), block.shape).image for _ in range(counts[0])]
    return Scan(np.tile(np.concatenate(images, dtype=np.float32), (1, *counts[1:])), np.diag([mm, mm, mm, 1]))


def check(name: str, scan: Scan, modality: str) -> bool:
    segment(scan, modality=modality, device="cuda")  # loads the model and the GPU's kernels
    started = time.perf_counter()
    result = segment(scan, modality=modality, device="cuda")
    seconds = time.perf_counter() - started
    agreement = dice(result.mask, segment(scan, modality=modality, device="cpu", float32=True).mask)
    print(f"{name}: {seconds:.2f} s on the {result.device}, Dice {agreement:.4f} against the CPU", *result.warnings)
    return result.device == "cuda" and agreement >= LEAST_DICE


def main(paths: list[str]) -> int:
    """Return how many checks failed."""
    if paths:
        from VesselSegLogic import read_scan

        return sum(not check(path, read_scan(path), "auto") for path in paths)
    return sum(not check(f"Simulated {modality}", simulated(modality), modality) for modality in HEADS)


if __name__ == "__main__":
    raise SystemExit(main(sys.argv[1:]))
