"""What DICOM headers say about each image frame. No name, ID, date or free text is kept."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.dataset import Dataset

# Words in ImageType for pictures made from a scan, or for parts of it that are not the magnitude image.
NOT_SOURCE_IMAGES = re.compile(
    r"\b(LOCALIZER|SCOUT|MIP\w*|\w+_MIP|MAX_IP|MAXIMUM|MINIP|PROJECTION|PJN|COLLAPSE|VRT|SCREEN|MOSAIC|PHASE|P|P_\w+)\b"
)
ANATOMICAL_SEQUENCES = re.compile(r"\b(SE|IR|SPIN)\b")
UNDEFINED_LENGTH = 0xFFFFFFFF


@dataclass(frozen=True, eq=False)
class Frame:
    """One slice. Geometry is in LPS millimetres, and None where the file has none."""

    path: Path
    index: int  # within a multi-frame file
    is_whole: bool
    encoding: str
    instance_uid: str
    series_uid: str
    series_number: int
    modality: str
    is_source: bool
    with_contrast: bool
    is_anatomical_mr: bool
    echo: float
    time_order: tuple[int, ...]
    shape: tuple[int, int]
    position: np.ndarray | None
    axes: np.ndarray | None  # rows: one pixel across, one pixel down
    rescale: tuple[float, float]  # slope and intercept


def frames_in(path: Path) -> list[Frame]:
    """Return the frames of a file, or none if it is not a DICOM image."""
    with path.open("rb") as file:
        start = file.read(132)
    # Old archives leave out the preamble, and start with a tag of group 2 or 8.
    if start[128:] != b"DICM" and start[:2] not in (b"\x02\x00", b"\x08\x00"):
        return []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # pydicom's warnings quote the header's values
        try:
            data = pydicom.dcmread(path, defer_size=4096, force=True)
            if "Rows" not in data:  # pydicom returns nothing at all when compressed pixels are cut short
                data = pydicom.dcmread(path, stop_before_pixels=True, force=True)
            return list(_frames(path, data))
        except Exception:  # a stray file fails in the parser in any number of ways; a lost slice shows as a gap
            return []


def _frames(path: Path, data: Dataset) -> Iterator[Frame]:
    shape = (int(data.Rows), int(data.Columns))
    syntax = getattr(data.file_meta, "TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
    per_frame = data.get("PerFrameFunctionalGroupsSequence") or [Dataset()]
    shared = (data.get("SharedFunctionalGroupsSequence") or [Dataset()])[0]
    count = int(data.get("NumberOfFrames") or 1)
    is_whole = _has_all_pixels(path, data, count, syntax)
    sequence = f"{data.get('ScanningSequence')} {data.get('EchoPulseSequence')}"
    for index, own in enumerate(per_frame):

        def tag(group: str, name: str, own: Dataset = own) -> Any:
            """Enhanced files keep a tag in the frame's own group or the shared one, classic files at the top."""
            for place in (*(own.get(group) or ()), *(shared.get(group) or ()), data):
                if place.get(name) not in (None, ""):
                    return place.get(name)
            return None

        position = _numbers(tag("PlanePositionSequence", "ImagePositionPatient"), 3)
        cosines = _numbers(tag("PlaneOrientationSequence", "ImageOrientationPatient"), 6)
        spacing = _numbers(tag("PixelMeasuresSequence", "PixelSpacing"), 2)
        axes = None
        if cosines is not None and spacing is not None and (spacing > 0).all():
            directions = cosines.reshape(2, 3)
            if np.allclose(directions @ directions.T, np.eye(2), atol=0.02):
                axes = directions * spacing[::-1, None]  # PixelSpacing gives the step between rows first
        kind = tag("MRImageFrameTypeSequence", "FrameType") or tag("CTImageFrameTypeSequence", "FrameType")
        kind = f"{kind or data.get('ImageType')} {tag('MRImageFrameTypeSequence', 'ComplexImageComponent')}"
        yield Frame(
            path=path,
            index=index,
            is_whole=is_whole,
            encoding=syntax.name,
            instance_uid=str(data.get("SOPInstanceUID")),
            series_uid=str(data.get("SeriesInstanceUID")),
            series_number=_integer(data.get("SeriesNumber")),
            modality=str(data.get("Modality") or "OT"),
            is_source=data.get("SamplesPerPixel", 1) == 1 and not NOT_SOURCE_IMAGES.search(kind.upper()),
            with_contrast=str(data.get("ContrastBolusAgent") or "").strip().upper() not in ("", "NO", "NONE"),
            is_anatomical_mr=bool(ANATOMICAL_SEQUENCES.search(sequence)),
            echo=float(tag("MREchoSequence", "EffectiveEchoTime") or _integer(data.get("EchoNumbers"))),
            time_order=(
                _integer(
                    tag("FrameContentSequence", "TemporalPositionIndex") or data.get("TemporalPositionIdentifier")
                ),
                _integer(data.get("AcquisitionNumber")),
                _integer(data.get("InstanceNumber")),
                index,
            ),
            shape=shape,
            position=position if count == len(per_frame) else None,
            axes=axes,
            rescale=(
                float(tag("PixelValueTransformationSequence", "RescaleSlope") or 1),
                float(tag("PixelValueTransformationSequence", "RescaleIntercept") or 0),
            ),
        )


def _has_all_pixels(path: Path, data: Dataset, frames: int, syntax: pydicom.uid.UID) -> bool:
    """The decoder would fill a cut-off slice with zeros."""
    pixels: Any = data.get_item("PixelData", keep_deferred=True)
    if pixels is None:
        return False
    if pixels.length == UNDEFINED_LENGTH or syntax == pydicom.uid.DeflatedExplicitVRLittleEndian:
        return True  # pydicom found the end marker, or there would be no element
    needed = frames * data.Rows * data.Columns * data.BitsAllocated // 8
    return bool(min(pixels.length, path.stat().st_size - pixels.value_tell) >= needed)


def _numbers(value: Any, count: int) -> np.ndarray | None:
    numbers = np.array(() if value is None else value, dtype=float)
    return numbers if numbers.shape == (count,) and np.isfinite(numbers).all() else None


def _integer(value: Any) -> int:
    return int(value) if isinstance(value, int | float) else 0
