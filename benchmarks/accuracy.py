"""Print the accuracy table of the bundled models and the peers: `python -m benchmarks.accuracy --help`."""

import argparse
import functools
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from VesselSegLogic import Scan, read_scan, segment
from VesselSegLogic.analysis.measurements import measure
from VesselSegLogic.analysis.voxels import to_patient
from VesselSegLogic.metrics import centreline, cl_dice, dice
from VesselSegLogic.normalisation import bounding_box, brain_levels
from VesselSegLogic.writing import write_image

from . import lesions, robustness
from .drawn import Drawn, draw_cta, draw_tof, without_its_vessels
from .grafts import graft_figures
from .peers import PEERS

OURS = "vesselseg"
PARTS = ("real", "trees", "lesions", "rescans", "shortcuts")
TOF_SPACINGS = ((0.6, 0.5, 0.5), (0.6, 0.3, 0.3), (0.8, 0.4, 0.4), (1.2, 0.5, 0.5), (0.6, 0.4, 0.4), (1.0, 0.3, 0.3))
CALIBRES_MM = (1.5, 3.0)
Row = tuple[str, str, str]  # the test, the method, its figures


def repeats_for(method: str) -> int:
    return 3 if method == OURS else 1


def scored(mask: Scan, scorer: Path, *arguments: Path | str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        write_image(mask, path := Path(folder, "mask.nrrd"))
        figures = json.loads(subprocess.check_output([sys.executable, scorer, path, *arguments]))
    return ", ".join(f"{name} {value}" for name, value in figures.items())


def against_truth(case: Drawn, mask: np.ndarray) -> list[float]:
    """Return Dice, clDice, centreline found, volume over truth, and Dice by the calibre of the nearest true vessel."""
    curves = measure(Scan(case.truth.view(np.uint8), case.scan.affine)).curves()[0]
    voxels = np.argwhere(case.truth | (mask > 0))
    nearest = KDTree(curves[:, :3]).query(to_patient(case.scan.affine, voxels))[1]
    classes = np.digitize(2 * curves[nearest, 3], CALIBRES_MM)
    found, true = mask[tuple(voxels.T)], case.truth[tuple(voxels.T)]
    by_calibre = [dice(found[classes == number], true[classes == number]) for number in range(len(CALIBRES_MM) + 1)]
    box = bounding_box(case.truth | (mask > 0))
    mask, truth = mask[box] > 0, case.truth[box]
    on_centreline = mask[centreline(truth)].mean()
    return [dice(found, true), cl_dice(mask, truth), on_centreline, found.sum() / true.sum(), *by_calibre]


def tree_figures(figures: list[list[float]]) -> str:
    mean = np.mean(figures, axis=0)
    return (
        f"Dice {mean[0]:.3f} (least {min(figures)[0]:.3f}), clDice {mean[1]:.3f}, centreline found {mean[2]:.3f}, "
        f"volume {mean[3]:.2f}; Dice under 1.5 mm {mean[4]:.3f}, to 3 mm {mean[5]:.3f}, wider {mean[6]:.3f}; "
        f"{len(figures)} trees"
    )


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


def rows(modality: str, options: argparse.Namespace) -> Iterator[Row]:
    is_tof, folder = modality == "tof", options.cta_reference
    name, path = (
        ("ICBM 0656", options.data / "tof/icbm-0656.nii.gz") if is_tof else ("CQ500 case 0", folder / "cta.nii.gz")
    )
    label_path = path.with_name("icbm-0656-label.nii.gz" if is_tof else "label.nii.gz")
    references = (
        [label_path] if is_tof else [label_path, "--region", folder / "region.nii.gz", "--bone", folder / "bone.nii.gz"]
    )
    scan, label = read_scan(path), read_scan(label_path).values
    other_path = options.clinical_tof if is_tof else options.plain_ct
    other = read_scan(other_path)

    segmenters: dict[str, lesions.Segmenter] = {}
    for method in options.methods:
        if method == OURS:
            segmenters[method] = lambda image: segment(image, modality=modality).mask
            mask = segmenters[method](scan) if "real" in options.parts else label
        else:
            region = np.ones_like(label) if is_tof else read_scan(references[2]).values
            peer, mask = PEERS[method].tuned(scan, modality, label, region)
            segmenters[method] = functools.partial(peer.mask, modality=modality)
        if "real" in options.parts:
            yield f"Real: {name}", method, scored(Scan(mask, scan.affine), options.scorer, *references)
            mask = segmenters[method](other)
            if is_tof:
                yield "Real: clinical TOF, arteries of 2 mm or more", method, calibre(other, mask)
            else:
                yield "Real: its plain CT", method, f"{Scan(mask, other.affine).nonzero_ml:.2f} ml"

    real = {name: scan} | ({"clinical TOF": other} if is_tof else {})
    for title, image in real.items() if OURS in segmenters and {"rescans", "shortcuts"} & set(options.parts) else ():
        result = segment(image)
        if "rescans" in options.parts:
            yield f"Real: {title}, scanned otherwise", OURS, robustness.rescanned(image, result)
        if "shortcuts" in options.parts:
            yield f"Real: {title}, against dense float32", OURS, robustness.shortcuts(image, result)

    for method, segmenter in segmenters.items() if is_tof and "lesions" in options.parts else ():
        yield "Drawn: sacs on the clinical TOF", method, graft_figures(other, segmenter, repeats_for(method))
    if {"trees", "lesions"} & set(options.parts):
        yield from drawn_rows(without_its_vessels(scan) if is_tof else other, modality, segmenters, options)


def drawn_rows(
    head: Scan, modality: str, segmenters: dict[str, lesions.Segmenter], options: argparse.Namespace
) -> Iterator[Row]:
    """The slow peers get the first tree alone, and each kind of lesion once."""
    if "trees" in options.parts:
        figures: dict[str, list[list[float]]] = {method: [] for method in segmenters}
        paths = sorted(options.data.glob("evaluation-only/topbrain/*.nii.gz"))[-options.trees :]
        for seed, path in enumerate(paths if OURS in segmenters else paths[:1]):
            tree, spacing = read_scan(path), TOF_SPACINGS[seed % len(TOF_SPACINGS)]
            case = draw_tof(tree, head, spacing, seed) if modality == "tof" else draw_cta(tree, head, seed)
            for method in [OURS] if seed else segmenters:
                figures[method].append(against_truth(case, segmenters[method](case.scan)))
        yield from ((f"Drawn: {modality.upper()} trees", method, tree_figures(figures[method])) for method in figures)
    if "lesions" in options.parts:
        sites = lesions.Head(head, modality)
        for method, segmenter in segmenters.items():
            repeats = repeats_for(method)
            found = list(lesions.sacs(sites, segmenter, repeats))
            yield f"Drawn: {modality.upper()} aneurysms", method, lesions.aneurysm_figures(found)
            yield f"Drawn: {modality.upper()} stenoses", method, lesions.stenosis_figures(sites, segmenter, repeats)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clinical-tof", type=Path, help="an unclipped clinical TOF; gives the TOF rows")
    parser.add_argument("--cta-reference", type=Path, help="what subtraction_reference.py wrote; gives the CTA rows")
    parser.add_argument("--plain-ct", type=Path, help="the same head without contrast, for those rows too")
    parser.add_argument("--data", type=Path, default=Path("../shared/data"), help="%(default)s")
    parser.add_argument("--scorer", type=Path, default=Path("../shared/tools/score.py"), help="%(default)s")
    parser.add_argument("--methods", nargs="+", choices=[OURS, *PEERS], default=[OURS, *PEERS])
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--trees", type=int, default=6, help="how many TopBrain label maps to draw, from the last")
    options = parser.parse_args()
    given = {"tof": options.clinical_tof, "cta": options.cta_reference and options.plain_ct}
    if not any(given.values()):
        parser.error("give --clinical-tof, or --cta-reference with --plain-ct, or all three")
    print("| Test | Method | Figures |\n|-|-|-|")
    for modality in filter(given.get, given):
        for row in rows(modality, options):
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
