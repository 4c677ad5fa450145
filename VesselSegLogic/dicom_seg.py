"""A mask as a DICOM Segmentation. It belongs to its patient's study, so this output alone carries their identity."""

import itertools
import warnings
from pathlib import Path

import numpy as np
import pydicom
from pydicom.sr.codedict import Code

from . import __version__
from .errors import VesselSegError
from .files import replacing
from .masks import SEGMENT_NAME, Provenance
from .reading.dicom import find_series
from .scan import Scan

# The standard lets these be empty but not absent, and anonymisers delete them.
MAY_BE_EMPTY = (
    "PatientID",
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "AccessionNumber",
    "StudyID",
    "StudyDate",
    "StudyTime",
)


def write_dicom_seg(mask: Scan, provenance: Provenance, source: Path, series: str | None, path: Path) -> None:
    try:
        import highdicom
    except ImportError as error:
        raise VesselSegError("DICOM SEG needs highdicom; install VesselSeg with its extra, as in '.[seg]'.") from error
    chosen, _ = find_series(source, series)
    if not np.allclose(_corners(*chosen.stack().grid()), _corners(mask.values.shape, mask.affine), atol=0.1):
        raise VesselSegError(f"The mask does not lie on the series in {source}; give the one that it was made from.")
    if not mask.values.any():
        raise VesselSegError("The mask is empty, and a DICOM SEG cannot be; check the mask.")
    kinds = highdicom.seg.SegmentAlgorithmTypeValues
    description = highdicom.seg.SegmentDescription(
        1,
        SEGMENT_NAME,
        Code("123037004", "SCT", "Anatomical Structure"),
        Code("59820001", "SCT", "Blood vessel"),
        kinds.AUTOMATIC if provenance.edited == "no" else kinds.SEMIAUTOMATIC,
        highdicom.AlgorithmIdentificationSequence(
            "VesselSeg", Code("123110", "DCM", "Artificial Intelligence"), __version__
        ),
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they quote the patient's name
        images = [
            pydicom.dcmread(file, stop_before_pixels=True, force=True)
            for file in dict.fromkeys(frame.path for frame in chosen.frames)
        ]
        for image, name in itertools.product(images, MAY_BE_EMPTY):
            image.setdefault(name, "")
            image.SliceThickness = image.get("SliceThickness") or round(float(mask.spacing[0]), 6)
        try:
            volume = highdicom.Volume(
                mask.values, mask.affine[:, [2, 1, 0, 3]], "PATIENT", images[0].FrameOfReferenceUID
            )
            seg = highdicom.seg.Segmentation(
                images,
                volume,
                "BINARY",
                [description],
                series_instance_uid=highdicom.UID(),
                series_number=chosen.frames[0].series_number + 9000,
                sop_instance_uid=highdicom.UID(),
                instance_number=1,
                manufacturer="VesselSeg",
                manufacturer_model_name="VesselSeg",
                software_versions=__version__,
                device_serial_number=provenance.model_hash or "unknown",
                series_description=SEGMENT_NAME,
            )
        except (AttributeError, ValueError, KeyError) as error:
            raise VesselSegError(
                "The series lacks study, series or frame-of-reference UIDs that agree, which a SEG must refer to; "
                "export it again with its UIDs, or write a .seg.nrrd."
            ) from error
    with replacing(path) as draft:
        seg.save_as(draft)


def _corners(shape: tuple[int, ...], affine: np.ndarray) -> np.ndarray:
    """Return each patient coordinate of the grid's corners, sorted, which is the same for any order of axes."""
    indices = np.array(list(itertools.product(*((0, size - 1) for size in shape[::-1]))))
    return np.sort(indices @ affine[:3, :3].T + affine[:3, 3], axis=0)
