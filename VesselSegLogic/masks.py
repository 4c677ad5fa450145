"""What a vessel mask is called, and how it was made. Both travel in its file."""

import re
import zlib
from dataclasses import dataclass

import numpy as np

from .scan import Scan

SEGMENT_ID = "vessels"
SEGMENT_NAME = "Vessels (arteries and veins)"
COLOUR = (0.85, 0.2, 0.17)
TERMINOLOGY = (
    "Segmentation category and type - DICOM master list~SCT^123037004^Anatomical Structure"
    "~SCT^59820001^Blood Vessel~^^~Anatomic codes - DICOM master list~^^~^^"
)
METHOD_COLUMNS = ("spacing_mm", "coverage_mm", "version", "model_hash", "sensitivity", "edited")


@dataclass(frozen=True)
class Provenance:
    """All are text, and empty where unknown. `edited` is "yes" or "no"."""

    version: str = ""
    model_hash: str = ""
    sensitivity: str = ""
    edited: str = ""

    def note(self, mask: np.ndarray) -> str:
        """Return a line for the mask's header, within NIfTI's 80 characters. Its checksum shows later edits."""
        checksum = _checksum(mask) if self.edited == "no" else "edited"
        return f"VesselSeg {self.version} model {self.model_hash} sensitivity {self.sensitivity} crc {checksum}"

    @classmethod
    def from_note(cls, note: str, mask: np.ndarray) -> "Provenance":
        match = re.fullmatch(r"VesselSeg ([\w.]+) model (\w+) sensitivity ([\d.]+) crc (\w+)", note.strip())
        return cls(match[1], match[2], match[3], "no" if match[4] == _checksum(mask) else "yes") if match else cls()

    def columns(self, mask: Scan) -> dict[str, str]:
        """Return `METHOD_COLUMNS`: all that makes the figures of two masks comparable or not."""
        spacing = " x ".join(f"{step:.2f}" for step in mask.spacing[::-1])
        coverage = " x ".join(f"{extent:.0f}" for extent in (mask.spacing * mask.values.shape)[::-1])
        return {"spacing_mm": spacing, "coverage_mm": coverage} | vars(self)


def _checksum(mask: np.ndarray) -> str:
    return f"{zlib.crc32(np.flatnonzero(mask != 0).astype('<i8').data):08x}"
