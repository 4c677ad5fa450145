"""The one pipeline that the command line, the console, the panel and batches all run."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from . import __version__, advice
from .cleanup import DEFAULT_SENSITIVITY, MaskRule, check_sensitivity
from .devices import choose_device, cpu_threads, describe
from .errors import Cancelled, VesselSegError, memory_errors_explained
from .grid import WHOLE, Box
from .inference import vessel_probability
from .masks import Provenance
from .memory import memory_reused
from .modality import MODALITIES, Modality, decide_modality
from .model import Model, load_model
from .scan import Scan, checked
from .weights import bundled_path


@dataclass(frozen=True, eq=False)
class Segmentation:
    """The vessels of one scan, on exactly its grid.

    Attributes:
        mask: uint8, 0 or 1, indexed (k, j, i) like the scan's values.
        probability: the network's answer before clean-up, as uint8 from 0 to 255.
        affine: the scan's, from (i, j, k) to LPS millimetres.
        modality: which model ran, and why.
        rule: how the mask was made from the probability.
        provenance: the version, model and sensitivity.
        device: where the network ran.
        warnings: all that the user should know, those from reading the scan included.
    """

    mask: np.ndarray
    probability: np.ndarray
    affine: np.ndarray
    modality: Modality
    rule: MaskRule
    provenance: Provenance
    device: str
    warnings: tuple[str, ...]

    @property
    def volume_ml(self) -> float:
        return Scan(self.mask, self.affine).nonzero_ml

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the mask as NIfTI, NRRD, `.seg.nrrd` or MetaImage, by the path's ending."""
        from .writing import write_mask  # SimpleITK is needed only for files

        write_mask(Scan(self.mask, self.affine), self.provenance, Path(path))


@memory_errors_explained()
def segment(
    scan: Scan,
    *,
    modality: str = "auto",
    weights: str | os.PathLike[str] | None = None,
    sensitivity: float = DEFAULT_SENSITIVITY,
    region: Box = WHOLE,
    device: str = "auto",
    threads: int | None = None,
    float32: bool = False,
    progress: Callable[[str, float], None] | None = None,
    cancelled: Callable[[], bool] | None = None,
) -> Segmentation:
    """Segment the vessels of a TOF-MRA or CTA.

    Args:
        scan: from `read_scan`, or a `Scan` of your own array.
        modality: "auto", "tof" or "cta".
        weights: a model file to use instead of the bundled one.
        sensitivity: from 0 to 100; more takes in fainter branches.
        region: slices (k, j, i) to which the work is limited.
        device: "auto" (CUDA if present, else the CPU), "cpu", "cuda" or "mps".
        threads: how many CPU threads to use.
        float32: run in float32, instead of the fastest number format that the device has.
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
    check_sensitivity(sensitivity)
    scan = checked(scan)
    if not scan.values[region].size:
        raise VesselSegError("The region lies outside the scan; move it onto the head.")
    decided = decide_modality(scan, modality)
    if decided.hu_offset:
        scan = replace(scan, values=scan.values - np.float32(decided.hu_offset))
    model = _model_for(decided, weights)
    warnings = [*scan.warnings, *decided.warnings, *advice.grid_warnings(scan, model.settings.spacing_mm)]

    def run_on(where: torch.device) -> np.ndarray:
        with cpu_threads(threads), memory_reused():
            return vessel_probability(
                scan,
                model,
                where,
                region=region,
                precision=torch.float32 if float32 else None,
                report=lambda done: report("Finding vessels", 0.05 + 0.85 * done),
            )

    where = choose_device(device)
    try:
        probability = run_on(where)
    except RuntimeError as error:  # out of memory, a card that this build does not know, or a missing operator
        if where.type == "cpu":
            raise
        cause = str(error).partition("\n")[0].partition(". ")[0].rstrip(".")
        warnings.append(f"{describe(where)} failed ({cause}), so the CPU was used.")
        where = torch.device("cpu")
        probability = run_on(where)

    report("Cleaning up", 0.9)
    rule = model.settings.mask_rule
    mask = rule.apply(probability, scan.voxel_mm3, sensitivity)
    if decided.name == "cta":
        warnings += advice.cta_warnings(scan, mask, region)
    else:
        if modality == "auto" and region == WHOLE:
            advice.check_is_angiogram(scan, mask)
        if not mask.any():
            warnings.append("No vessels were found; check that this is a TOF angiogram.")
    report("Done", 1.0)
    provenance = Provenance(__version__, model.hash, f"{sensitivity:g}", edited="no")
    return Segmentation(mask, probability, scan.affine, decided, rule, provenance, where.type, tuple(warnings))


def _model_for(modality: Modality, weights: str | os.PathLike[str] | None) -> Model:
    model = load_model(Path(weights) if weights else bundled_path(modality.name))
    if model.settings.modality != modality.name:
        raise VesselSegError(
            f"The model is for {MODALITIES[model.settings.modality]}, but the scan is {modality}; "
            "choose another model, or set the modality."
        )
    return model
