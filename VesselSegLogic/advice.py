"""What a scan and its mask say about how far to trust the result."""

from collections.abc import Sequence

import numpy as np

from .errors import VesselSegError
from .grid import Box
from .normalisation import brain_levels, sample_of
from .scan import Scan

THINNEST_COVERAGE_MM = 15.0
THICKEST_SLICE_MM = 2.0
NOTABLE_DOWNSAMPLING = 1.4
METAL_HU = 2950
METAL_REACH_MM = 6.0
# Vessels are 0.4 to 2% of a head's tissue. Far fewer means that the scan does not show them.
LEAST_CTA_SHARE = 0.0005
LEAST_TOF_SHARE = 0.0015
SMALLEST_JUDGED_ML = 300.0  # a smaller crop can rightly hold no vessel


def grid_warnings(scan: Scan, known_mm: Sequence[float]) -> list[str]:
    warnings = []
    if (coverage := min(scan.spacing * scan.values.shape)) < THINNEST_COVERAGE_MM:
        warnings.append(f"The scan covers only {coverage:.0f} mm; vessels that cross it steeply may be missed.")
    if scan.spacing.max() > THICKEST_SLICE_MM:
        warnings.append(
            f"The slices are {scan.spacing.max():.1f} mm apart, too coarse for all but the largest vessels."
        )
    if scan.spacing.min() * NOTABLE_DOWNSAMPLING < known_mm[0]:
        warnings.append(
            f"Voxels of {scan.spacing.min():.2f} mm were downsampled to {known_mm[0]:g} mm for the network; "
            "the very thinnest vessels may be missed."
        )
    return warnings


def cta_warnings(scan: Scan, mask: np.ndarray, region: Box) -> list[str]:
    hu, mask = scan.values[region], mask[region]
    if np.count_nonzero(mask) <= LEAST_CTA_SHARE * mask.size * np.mean(sample_of(hu) > -200):
        return ["Few or no vessels were found: contrast may be missing from this CT."]

    def cells(voxels: np.ndarray) -> np.ndarray:
        indices = np.column_stack(np.unravel_index(np.flatnonzero(voxels), mask.shape))
        return (indices * scan.spacing // METAL_REACH_MM) @ [10**6, 10**3, 1]

    if np.isin(cells(hu >= METAL_HU), cells(mask.view(bool))).sum() * scan.voxel_mm3 > 1:
        return ["There is metal beside a vessel; its streaks make the mask unreliable there."]
    return []


def check_is_angiogram(scan: Scan, mask: np.ndarray) -> None:
    """Refuse much of a head in which vessels are both scarce and not what is brightest, as in T1 and T2."""
    levels = brain_levels(scan.values)
    values, vessel = sample_of(scan.values), sample_of(mask) > 0
    tissue = values > levels.offset + 0.5 * levels.scale
    if tissue.mean() * mask.size * scan.voxel_mm3 < 1000 * SMALLEST_JUDGED_ML:
        return
    brightest = values >= np.percentile(values[tissue], 99.95)
    if vessel[tissue].mean() < LEAST_TOF_SHARE and vessel[brightest].mean() < 0.1:
        raise VesselSegError(
            "This scan does not look like an angiogram: it has hardly any bright vessels, as in a T1 or T2 image. "
            "Give the TOF-MRA or CTA, or set the modality to run anyway."
        )
