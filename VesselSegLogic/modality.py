"""Is a scan TOF-MRA or CTA? Tags decide where there are any, and otherwise the values."""

from dataclasses import dataclass

import numpy as np

from .errors import VesselSegError
from .normalisation import is_sparse, sample_of
from .scan import Scan

MODALITIES = {"tof": "TOF-MRA", "cta": "CTA"}
# Converters that store CT unsigned add one of these, and some lose the tag that takes it off again.
CT_OFFSETS = (1024, 1000, 32768)


@dataclass(frozen=True)
class Modality:
    """`name` is a key of `MODALITIES`, `source` says how it is known, and the values less `hu_offset` are HU."""

    name: str
    source: str
    hu_offset: int = 0
    warnings: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{MODALITIES[self.name]} ({self.source})"


def decide_modality(scan: Scan, requested: str = "auto") -> Modality:
    if requested not in ("auto", *MODALITIES):
        raise VesselSegError(f"There is no modality {requested!r}; choose auto, tof or cta.")
    if requested == "tof":
        return Modality("tof", "as requested")
    if requested == "auto":
        _check_could_be_angiogram(scan)
        if scan.dicom_modality == "MR":
            return Modality("tof", "from the DICOM tags")

    sample = sample_of(scan.values)
    is_ct = requested == "cta" or scan.dicom_modality == "CT"
    source = "as requested" if requested == "cta" else "from the DICOM tags" if is_ct else "from the values"
    if _is_hounsfield(sample, is_ct):
        return Modality("cta", source)
    for offset in CT_OFFSETS:
        if _is_offset_hounsfield(sample - offset, is_ct):
            warning = f"The CT's values are {offset} too high for HU, as when a rescale is lost; that was taken off."
            return Modality("cta", source, offset, (warning,))

    doubt = _doubt(sample)
    if requested == "cta" or (is_ct and not doubt):
        raise VesselSegError(
            f"The values, {sample.min():.4g} to {sample.max():.4g}, are not the Hounsfield units of a head CT; "
            "give the original CTA, or choose the modality tof for an MR angiogram or a subtracted CTA."
        )
    warnings = (f"{doubt}; it was run as TOF-MRA. For a CTA, the original scan in HU is better.",) if doubt else ()
    return Modality("tof", "from the values", warnings=warnings)


def _check_could_be_angiogram(scan: Scan) -> None:
    if scan.is_anatomical_mr:
        raise VesselSegError(
            "The tags name a spin-echo or inversion-recovery sequence, such as T1 or T2, and not an angiogram. "
            "Give the TOF-MRA series, or set the modality to run anyway."
        )
    rows = scan.values[::3, ::3]
    if rows.min() != 0 or np.mean(rows[..., 1:] == rows[..., :-1]) < 0.8:
        return
    # In a label map every value forms flat patches. In a scan, only the background and a clipped peak do.
    filled = rows[..., 1:] != 0
    _, value_of = np.unique(rows[..., 1:][filled], return_inverse=True)
    flatness = np.bincount(value_of, (rows[..., 1:] == rows[..., :-1])[filled]) / np.bincount(value_of)
    if 0 < len(flatness) < 200 and np.median(flatness) > 0.3:
        raise VesselSegError(
            "This is a label map or mask, not a scan. Give the TOF-MRA or CTA, or set the modality to run anyway."
        )


def _share(values: np.ndarray, low: float, high: float) -> float:
    return float(np.count_nonzero((values > low) & (values < high)) / max(values.size, 1))


def _is_hounsfield(sample: np.ndarray, is_ct: bool) -> bool:
    """Soft tissue must be where HU put it. Without a word that this is CT, so must something that MR never has."""
    body = sample[(sample > -500) & (sample != 0)]  # an exact 0 is often padding or a stripped skull
    if _share(body, 12, 100) < 0.2 or _share(body, -12, 12) > _share(body, 12, 100):
        return False
    has_air = _share(sample, -1100, -850) > 0.002
    has_bone = _share(body, 900, 3100) > 0.001
    has_negative_tissue = _share(body, -500, -0.5) > 0 and _share(body, -12, 12) < 0.15
    # A dim TOF has brain at 40 too, but its air is a large share of faint noise.
    could_be_mr = _share(body, 0, 12) > 0.25
    # In any TOF the noise in the air can have the values of soft tissue, but it does not fill the middle.
    middle = sample[tuple(slice(size // 4, size - size // 4) for size in sample.shape)]
    is_cropped_ct = (has_bone or has_negative_tissue) and _share(middle[middle != 0], 12, 80) > 0.35
    return has_air or (not could_be_mr and (is_ct or is_cropped_ct))


def _is_offset_hounsfield(shifted: np.ndarray, is_ct: bool) -> bool:
    """Near 1,000, a peak only 50 wide is CT: MR tissue varies by several times that."""
    body = shifted[shifted > -500]
    soft = body[(body > -30) & (body < 120)]
    if _share(body, 15, 65) < (0.15 if is_ct else 0.33):
        return False
    return bool(15 < np.median(soft) < 65)


def _doubt(sample: np.ndarray) -> str | None:
    """Name what makes these values as like a CT as a TOF, if anything does."""
    if sample.any() and is_sparse(sample != 0):
        return "The background is zero, as in both a thresholded TOF-MRA and a subtracted CTA"
    low, middle, high = np.percentile(sample, [10, 50, 99.9])
    if low < -3 and abs(middle) < -0.5 * low and high > 60:
        return "Air and tissue both lie near zero, as in a subtracted CTA"
    if _share(sample[sample != 0], 15, 70) > 0.6 and low > 0:
        return "The values fit both a dim TOF-MRA and a CTA cropped free of bone and air"
    return None
