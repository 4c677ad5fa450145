"""The one pipeline that the command line, the console and Slicer all run."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from .cleanup import pieces_with_seeds
from .devices import choose_device, cpu_threads
from .errors import Cancelled, VesselSegError
from .inference import CERTAIN, vessel_probability
from .modality import MODALITIES, Modality, decide_modality
from .model import ModelSettings, bundled_path, load_model
from .normalisation import bounding_box, sample_of
from .scan import Scan, checked

# Vessels are about 1% of a head's soft tissue on CTA. Far fewer means that something is wrong with the scan.
LEAST_VESSEL_SHARE = 0.0005


@dataclass(frozen=True, eq=False)
class Segmentation:
    """The vessels of one scan, on exactly its grid.

    Attributes:
        mask: uint8, 0 or 1, indexed (k, j, i) like the scan's values.
        probability: the network's answer before clean-up, as uint8 from 0 to 255.
        affine: the scan's, from (i, j, k) to LPS millimetres.
        modality: which model ran, and why.
        device: where it ran.
        warnings: all that the user should know, those from reading the scan included.
    """

    mask: np.ndarray
    probability: np.ndarray
    affine: np.ndarray
    modality: Modality
    device: str
    warnings: tuple[str, ...]

    @property
    def volume_ml(self) -> float:
        return float(np.count_nonzero(self.mask) * Scan(self.mask, self.affine).voxel_mm3 / 1000)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the mask as NIfTI, NRRD or MetaImage, by the path's ending."""
        from .writing import write_image  # SimpleITK is needed only for files

        write_image(Scan(self.mask, self.affine), Path(path))


def segment(
    scan: Scan,
    *,
    modality: str = "auto",
    weights: str | os.PathLike[str] | None = None,
    device: str = "auto",
    threads: int | None = None,
    progress: Callable[[str, float], None] | None = None,
    cancelled: Callable[[], bool] | None = None,
) -> Segmentation:
    """Segment the vessels of a TOF-MRA or CTA.

    Args:
        scan: from `read_scan`, or a `Scan` of your own array.
        modality: "auto", "tof" or "cta".
        weights: a model file to use instead of the bundled one.
        device: "auto" (CUDA if present, else the CPU), "cpu", "cuda" or "mps".
        threads: how many CPU threads to use.
        progress: called with the stage's name and the share of the job that is done.
        cancelled: asked between tiles; when it returns true, `Cancelled` is raised.

    Raises:
        VesselSegError: the scan or an option is unusable; the message says why.
    """

    def report(stage: str, share: float) -> None:
        if cancelled and cancelled():
            raise Cancelled
        if progress:
            progress(stage, share)

    report("Preparing", 0.0)
    scan = checked(scan)
    decided = decide_modality(scan, modality)
    if decided.hu_offset:
        scan = replace(scan, values=scan.values - np.float32(decided.hu_offset))
    model = load_model(Path(weights) if weights else bundled_path(decided.name))
    if model.settings.modality != decided.name:
        raise VesselSegError(
            f"The model is for {MODALITIES[model.settings.modality]}, but the scan is {decided}; "
            "choose another model, or set the modality."
        )
    where = choose_device(device)
    with cpu_threads(threads):
        probability = vessel_probability(scan, model, where, lambda done: report("Finding vessels", 0.05 + 0.85 * done))
    report("Cleaning up", 0.9)
    mask = mask_from(probability, model.settings, scan.voxel_mm3)
    warnings = (*scan.warnings, *decided.warnings, *_result_warnings(scan, mask, decided))
    report("Done", 1.0)
    return Segmentation(mask, probability, scan.affine, decided, where.type, warnings)


def mask_from(probability: np.ndarray, settings: ModelSettings, voxel_mm3: float) -> np.ndarray:
    """Grow from confident voxels into likely ones, and drop small islands."""
    likely = probability > int(settings.threshold * CERTAIN)
    box = bounding_box(likely)
    seeds = probability[box] > int(settings.seed_threshold * CERTAIN)
    mask = np.zeros(probability.shape, np.uint8)
    mask[box] = pieces_with_seeds(likely[box], seeds, settings.smallest_piece_mm3 / voxel_mm3)
    return mask


def _result_warnings(scan: Scan, mask: np.ndarray, modality: Modality) -> list[str]:
    if modality.name == "tof":
        return [] if mask.any() else ["No vessels were found; check that this is a TOF angiogram."]
    if np.count_nonzero(mask) / mask.size <= LEAST_VESSEL_SHARE * np.mean(sample_of(scan.values) > -200):
        return ["Few or no vessels were found: contrast may be missing from this CT."]
    return []
