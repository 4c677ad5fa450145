"""Print the accuracy figures of the bundled models, with default settings: `python -m benchmarks.accuracy --help`."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage

from VesselSegLogic import Scan, Segmentation, read_scan, segment
from VesselSegLogic.inference import vessel_probability
from VesselSegLogic.metrics import dice
from VesselSegLogic.model import load_model
from VesselSegLogic.normalisation import brain_levels
from VesselSegLogic.weights import bundled_path

from .drawn import Drawn, draw_cta, draw_tof, without_its_vessels

SACS_PER_TREE = 14
CROP_MM = 40


def scored(result: Segmentation, scorer: Path, *arguments: Path | str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        result.save(mask := Path(folder, "mask.nrrd"))
        figures = json.loads(subprocess.check_output([sys.executable, scorer, mask, *arguments]))
    return ", ".join(f"{name} {value}" for name, value in figures.items())


def against_truth(cases: Iterator[Drawn]) -> str:
    figures = []
    for case in cases:
        mask = segment(case.scan).mask
        figures.append((dice(mask, case.truth), mask.sum() / case.truth.sum()))
    dices, volumes = np.transpose(figures)
    return f"Dice {dices.mean():.3f} (least {dices.min():.3f}), volume {volumes.mean():.3f}, {len(figures)} trees"


def sac_coverage(cases: Iterator[Drawn]) -> str:
    shares: list[float] = []
    for case in cases:
        shares += list(ndimage.mean(segment(case.scan).mask, case.sacs, np.unique(case.sacs)[1:]))
    covered = np.count_nonzero(np.array(shares) >= 0.7)
    return f"{covered} of {len(shares)} at least 70% covered, median {np.median(shares):.2f}, least {min(shares):.2f}"


def calibre(scan: Scan, mask: np.ndarray) -> str:
    """Compare volumes with a mask at half local contrast, around the arteries that are 2 mm wide or more in it."""

    def ball(radius_mm: float) -> np.ndarray:
        axes = np.ogrid[tuple(slice(-int(radius_mm / step), int(radius_mm / step) + 1) for step in scan.spacing)]
        return np.asarray(
            sum((axis * step) ** 2 for axis, step in zip(axes, scan.spacing, strict=True)) <= radius_mm**2
        )

    brains = scan.values / np.float32(brain_levels(scan.values).scale)
    peak = ndimage.maximum_filter(brains, ball(2).shape)
    dim = (brains < 1.5).astype(np.float32)
    around = ndimage.uniform_filter(brains * dim, ball(5).shape) / np.maximum(
        ndimage.uniform_filter(dim, ball(5).shape), 0.01
    )
    reference = (brains > (peak + around) / 2) & (peak > 3)
    near_arteries = ndimage.binary_dilation(ndimage.binary_opening(reference, ball(1)), ball(1.5))
    ours, theirs = mask[near_arteries], reference[near_arteries]
    return f"volume {ours.sum() / theirs.sum():.3f}, Dice {dice(ours, theirs):.3f}"


def consistency(scan: Scan, result: Segmentation) -> str:
    """Dice against the whole run: of other tiles, of float32, and of a region and a crop at the circle of Willis."""
    model = load_model(bundled_path(result.modality.name))

    def rerun(**options: object) -> float:
        probability = vessel_probability(scan, model, torch.device("cpu"), **options)  # type: ignore[arg-type]
        return dice(result.rule.apply(probability, scan.voxel_mm3), result.mask)

    # The circle of Willis is where the vessels are densest in the middle of the head.
    size = np.rint(CROP_MM / scan.spacing).astype(int)
    density = ndimage.uniform_filter(result.mask.astype(np.float32), size // 2)
    middle = tuple(
        slice(int(low * count), int(high * count))
        for (low, high), count in zip(((0.25, 0.45), (0.35, 0.47), (0.47, 0.53)), density.shape, strict=True)
    )
    centre = np.add(np.unravel_index(density[middle].argmax(), density[middle].shape), [part.start for part in middle])
    box = tuple(slice(start, start + count) for start, count in zip(centre - size // 2, size, strict=True))
    crop = segment(Scan(scan.values[box], scan.affine))
    return (
        f"other tiles {rerun(largest_core=112):.3f}, float32 {rerun(precision=torch.float32):.3f}, "
        f"{CROP_MM} mm region {dice(segment(scan, region=box).mask[box], result.mask[box]):.3f}, "
        f"{CROP_MM} mm crop {dice(crop.mask, result.mask[box]):.3f} as {crop.modality}"
    )


def tof_rows(options: argparse.Namespace, trees: list[Scan]) -> Iterator[tuple[str, str]]:
    scan = read_scan(options.data / "tof/icbm-0656.nii.gz")
    result = segment(scan)
    yield "Real: ICBM 0656", scored(result, options.scorer, options.data / "tof/icbm-0656-label.nii.gz")
    yield "Real: ICBM 0656, against itself", consistency(scan, result)
    if options.clinical_tof:
        clinical = read_scan(options.clinical_tof)
        result = segment(clinical)
        yield "Real: clinical TOF, arteries of 2 mm or more", calibre(clinical, result.mask)
        yield "Real: clinical TOF, against itself", consistency(clinical, result)
    head = without_its_vessels(scan)
    for spacing in ((0.6, 0.3, 0.3), (0.6, 0.6, 0.6)):
        cases = (draw_tof(tree, head, spacing, seed) for seed, tree in enumerate(trees))
        yield f"Drawn: TOF at {spacing[::-1]} mm", against_truth(cases)
    cases = (draw_tof(tree, head, (0.6, 0.45, 0.45), seed, SACS_PER_TREE) for seed, tree in enumerate(trees))
    yield "Drawn: TOF aneurysms of 3 to 15 mm", sac_coverage(cases)


def cta_rows(options: argparse.Namespace, trees: list[Scan]) -> Iterator[tuple[str, str]]:
    if folder := options.cta_reference:
        scan = read_scan(folder / "cta.nii.gz")
        result = segment(scan)
        references = (folder / "label.nii.gz", "--region", folder / "region.nii.gz", "--bone", folder / "bone.nii.gz")
        yield "Real: CQ500 case 0", scored(result, options.scorer, *references)
        yield "Real: CQ500 case 0, against itself", consistency(scan, result)
    if options.plain_ct:
        plain = read_scan(options.plain_ct)
        yield "Real: its plain CT", f"{segment(plain, modality='cta').volume_ml:.2f} ml"
        yield "Drawn: CTA at 300 HU", against_truth(draw_cta(tree, plain, seed) for seed, tree in enumerate(trees))
        cases = (draw_cta(tree, plain, seed, SACS_PER_TREE) for seed, tree in enumerate(trees))
        yield "Drawn: CTA aneurysms of 3 to 15 mm", sac_coverage(cases)


def main() -> None:
    tables: dict[str, Callable[..., Iterator[tuple[str, str]]]] = {"tof": tof_rows, "cta": cta_rows}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modality", choices=tables)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="%(default)s")
    parser.add_argument("--scorer", type=Path, default=Path("../shared/tools/score.py"), help="%(default)s")
    parser.add_argument("--clinical-tof", type=Path, help="an unclipped clinical TOF")
    parser.add_argument("--cta-reference", type=Path, help="the folder that subtraction_reference.py wrote")
    parser.add_argument("--plain-ct", type=Path, help="the same head without contrast")
    parser.add_argument("--trees", type=int, default=6, help="how many TopBrain label maps to draw, from the last")
    options = parser.parse_args()
    paths = sorted(options.data.glob("evaluation-only/topbrain/*.nii.gz"))[-options.trees :]
    for row in tables[options.modality](options, [read_scan(path) for path in paths]):
        print("| {} | {} |".format(*row), flush=True)


if __name__ == "__main__":
    main()
