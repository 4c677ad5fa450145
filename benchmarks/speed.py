"""Time `vesselseg segment` beside the peers: `python -m benchmarks.speed SCAN ...`. Needs MONAI."""

import argparse
import math
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from VesselSegLogic import Scan, read_scan
from VesselSegLogic.modality import decide_modality
from VesselSegLogic.model import load_model
from VesselSegLogic.networks import fold, int8
from VesselSegLogic.tiles import plan_tiles
from VesselSegLogic.weights import bundled_path
from VesselSegLogic.working_grid import WorkingScan
from VesselSegLogic.writing import write_image

from .peer_networks import PEER_NETWORKS, best_seconds
from .processes import timed

PARTS = ("networks", "peers", "formats", "large", "limit")
AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}
LARGE_TOF_SHAPE, LARGE_CTA_SLICES = (180, 960, 960), 1200


def enlarged(scan: Scan, modality: str) -> Scan:
    """Return a TOF on a finer grid, or a CTA stacked on itself: a head in every slice, which is the worst case."""
    if modality == "cta":
        return Scan(scan.values[np.arange(LARGE_CTA_SLICES) % len(scan.values)], scan.affine)
    fine = torch.nn.functional.interpolate(
        torch.tensor(scan.values).float()[None, None], LARGE_TOF_SHAPE, mode="trilinear"
    )
    steps = np.divide(scan.values.shape, LARGE_TOF_SHAPE)
    return Scan(fine[0, 0].round_().short().numpy(), scan.affine @ np.diag([*steps[::-1], 1]))


def hardware_limit(scan: Scan, modality: str) -> str:
    """The network's operations on this scan's tiles, over the speed of a 32-channel int8 convolution in cache."""
    model = load_model(bundled_path(modality))
    working = WorkingScan(scan, model.settings)
    tiles = plan_tiles(working.grid.covers(working.tissue), model.network.size_multiple, model.network.tile_voxels)
    network = fold(model.network)
    with FlopCounterMode(display=False) as counter:
        network(torch.zeros(1, 1, 64, 64, 64))
    operations = counter.get_total_flops() / 64**3 * sum(math.prod(tile.shape) for tile in tiles)
    features = torch.ones((1, 32, 64, 64, 64), dtype=torch.uint8).contiguous(memory_format=torch.channels_last_3d)
    convolution = int8.Int8Convolution(torch.randn(32, 32, 3, 3, 3), torch.zeros(32), zero=0)
    peak = 64**3 * 32 * 32 * 54 / best_seconds(lambda: convolution(features, None), 20)
    return f"{operations / 1e12:.2f} T operations at {peak / 1e12:.2f} T/s: {operations / peak:.2f} s"


def rows(path: Path, folder: Path, parts: list[str]) -> Iterator[tuple[str, ...]]:
    scan = read_scan(path)
    modality, mask = decide_modality(scan).name, folder / "mask.nii.gz"
    command = ("VesselSegLogic", "segment", "--output", mask, "--device", "cpu")

    def title(image: Scan) -> str:
        return f"{modality.upper()}, {' x '.join(map(str, image.values.shape[::-1]))}"

    def details(seconds: float, gib: float, image: Scan) -> tuple[str, str]:
        return f"{seconds:.1f} s", f"{gib:.2f} GiB, {1e9 * seconds / image.values.size:.0f} ns a voxel"

    ours = timed(*command, path, runs=3)
    yield title(scan) + (", DICOM" if path.is_dir() else ""), "VesselSeg", *details(ours.seconds, ours.gib, scan)
    if path.is_dir():
        return
    peers: dict[str, float] = {}
    if "networks" in parts:
        peers |= {
            f"{name}, network alone": peer.seconds(scan.values.shape) for name, peer in PEER_NETWORKS[modality].items()
        }
    if "peers" in parts and modality == "tof":
        peers |= {
            f"{name}, real run": timed("benchmarks.peers", name, path, mask).seconds for name in ("tubetk", "frangi")
        }
    for name, seconds in peers.items():
        yield "", name, f"{seconds:.0f} s", f"{seconds / ours.seconds:.1f} times ours"
    if "formats" in parts:
        for name, options, settings in (
            ("float32", ["--float32"], {}),
            ("AVX2", [], AVX2),
            ("AVX2, float32", ["--float32"], AVX2),
        ):
            timing = timed(*command, path, *options, settings=settings)
            yield "", f"VesselSeg, {name}", *details(timing.seconds, timing.gib, scan)
    if "limit" in parts and int8.is_available():
        start_up = timed("VesselSegLogic.pipeline", runs=3).seconds
        yield "", "The hardware's limit", "", f"{hardware_limit(scan, modality)}; imports {start_up:.1f} s"
    if "large" in parts:
        write_image(large := enlarged(scan, modality), folder / "large.nii")
        timing = timed(*command, folder / "large.nii")
        yield title(large), "VesselSeg", *details(timing.seconds, timing.gib, large)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", nargs="+", type=Path, help="a DICOM folder gets only our own time")
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=PARTS, help="peers needs itk-tubetk")
    options = parser.parse_args()
    print(f"{torch.get_num_threads()} threads, torch {torch.__version__}\n\n| Scan | Method | Time | |\n|-|-|-|-|")
    for path in options.scans:
        with tempfile.TemporaryDirectory() as folder:
            for row in rows(path, Path(folder), options.parts):
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
