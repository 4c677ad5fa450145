"""A scan in memory, however it arrived, and the checks that every scan passes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .errors import VesselSegError

MOST_VOXELS = 600_000_000
FINEST_SPACING_MM = 0.05
COARSEST_SPACING_MM = 10.0
LONGEST_EXTENT_MM = 1200.0
FEWEST_SLICES = 4


@dataclass(frozen=True, eq=False)
class Scan:
    """A 3D image and its place in the patient. It holds nothing that identifies them.

    Attributes:
        values: indexed (k, j, i), as SimpleITK and Slicer give them.
        affine: 4 x 4, from the index (i, j, k) to LPS millimetres.
        dicom_modality: "MR" or "CT" if the tags said so.
        is_anatomical_mr: the tags name a spin-echo or inversion-recovery sequence, which TOF never is.
        warnings: what was corrected or left out on the way in.
    """

    values: np.ndarray
    affine: np.ndarray
    dicom_modality: str | None = None
    is_anatomical_mr: bool = False
    warnings: tuple[str, ...] = ()

    @property
    def spacing(self) -> np.ndarray:
        """Millimetres along each axis of `values`: (k, j, i)."""
        return np.linalg.norm(self.affine[:3, 2::-1], axis=0)

    @property
    def voxel_mm3(self) -> float:
        return float(abs(np.linalg.det(self.affine[:3, :3])))

    def has_grid_of(self, other: "Scan") -> bool:
        return self.values.shape == other.values.shape and np.allclose(self.affine, other.affine, atol=0.002)

    @property
    def nonzero_ml(self) -> float:
        return float(np.count_nonzero(self.values) * self.voxel_mm3 / 1000)


def check_grid(shape: Sequence[int], spacing: Sequence[float] | np.ndarray) -> None:
    """Refuse a grid that is not a scan's or is past the limits. Readers call this before they allocate."""
    size = " x ".join(str(count) for count in reversed(shape))
    if len(shape) != 3 or min(shape) < FEWEST_SLICES:
        raise VesselSegError(
            f"The image has {size} voxels, which is not a volume; "
            f"give the source images, at least {FEWEST_SLICES} slices, rather than a slice or a MIP."
        )
    if math.prod(shape) > MOST_VOXELS:
        raise VesselSegError(
            f"The image claims {size} voxels, over the limit of {MOST_VOXELS // 10**6} million; crop it to the head."
        )
    steps = " x ".join(f"{step:.3g}" for step in reversed(list(spacing)))
    if not all(FINEST_SPACING_MM <= step <= COARSEST_SPACING_MM for step in spacing):
        raise VesselSegError(
            f"The voxel size {steps} mm is outside {FINEST_SPACING_MM:g} to {COARSEST_SPACING_MM:g} mm; "
            "correct the spacing or its unit in the header."
        )
    if max(count * step for count, step in zip(shape, spacing, strict=True)) > LONGEST_EXTENT_MM:
        raise VesselSegError(
            f"{size} voxels of {steps} mm span more than {LONGEST_EXTENT_MM:g} mm; "
            "correct the spacing in the header, or crop the scan to the head."
        )


def checked(scan: Scan) -> Scan:
    """Return the scan fit for the pipeline, or raise the reason why it is not."""
    check_grid(scan.values.shape, scan.spacing)
    if not np.isfinite(scan.affine).all() or scan.voxel_mm3 < 0.5 * scan.spacing.prod():
        raise VesselSegError("The scan's axes are undefined or nearly parallel; convert it again from its DICOM files.")
    if scan.values.dtype.kind not in "buif":
        raise VesselSegError("The voxels are not real numbers; give the magnitude image.")
    if scan.values.dtype.kind != "f" or np.isfinite([scan.values.min(), scan.values.max()]).all():
        return scan
    finite = np.isfinite(scan.values)
    if not finite.any():
        raise VesselSegError("Every voxel is NaN or infinite; convert the scan again from its DICOM files.")
    warning = f"{finite.size - np.count_nonzero(finite)} voxels are NaN or infinite, and were taken as empty."
    values = np.where(finite, scan.values, scan.values.min(where=finite, initial=np.inf))
    return replace(scan, values=values, warnings=(*scan.warnings, warning))
