"""Masks and label maps, from any tool."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import VesselSegError
from ..masks import Provenance
from ..normalisation import sample_of
from ..scan import Scan
from . import read_scan
from .image_file import IMAGE_ENDINGS, read_note

MOST_LABELS = 120
MOST_VESSEL_VOXELS = 12_000_000


def read_mask(path: Path) -> tuple[Scan, Provenance]:
    """Return all labels of a file as one uint8 mask. Fractions count from one half."""
    if path.exists() and not path.name.lower().endswith(IMAGE_ENDINGS):
        raise VesselSegError(f"{path} is not a mask; give a NIfTI, NRRD or MetaImage file.")
    image = read_scan(path)
    mask = (image.values > 0.5).view(np.uint8)
    if len(np.unique(np.rint(sample_of(image.values)))) > MOST_LABELS:
        raise VesselSegError(f"{path} has the many values of a scan; give its mask, as vesselseg segment writes it.")
    if np.count_nonzero(mask) > MOST_VESSEL_VOXELS:
        raise VesselSegError(
            f"{path} has over {MOST_VESSEL_VOXELS // 10**6} million voxels set, too many for vessels; "
            "check that it is not inverted, or crop it."
        )
    return replace(image, values=mask), Provenance.from_note(read_note(path), mask)
