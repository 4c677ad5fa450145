"""Masks and label maps, from any tool."""

import functools
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import VesselSegError
from ..masks import Provenance
from ..normalisation import sample_of
from ..scan import Scan, checked
from . import read_scan
from .image_file import IMAGE_ENDINGS, NOTE_KEY, read_channels, read_fields

MOST_LABELS = 120
MOST_VESSEL_VOXELS = 12_000_000


def read_layers(path: Path) -> list[Scan]:
    """Return a label map, or the layers in which a Slicer segmentation keeps segments that overlap."""
    if path.exists() and not path.name.lower().endswith(IMAGE_ENDINGS):
        raise VesselSegError(f"{path} is not a mask; give a NIfTI, NRRD or MetaImage file.")
    is_segmentation = path.is_file() and path.name.lower().endswith(".seg.nrrd")
    layers = [checked(layer) for layer in read_channels(path, MOST_LABELS)] if is_segmentation else [read_scan(path)]
    if len(np.unique(np.rint(sample_of(layers[0].values)))) > MOST_LABELS:
        raise VesselSegError(f"{path} has the many values of a scan; give its mask, as vesselseg segment writes it.")
    return layers


def as_vessel_mask(voxels: np.ndarray, like: Scan, path: Path) -> Scan:
    if np.count_nonzero(voxels) > MOST_VESSEL_VOXELS:
        raise VesselSegError(
            f"{path} has over {MOST_VESSEL_VOXELS // 10**6} million voxels set, too many for vessels; "
            "check that it is not inverted, or crop it."
        )
    return replace(like, values=voxels.view(np.uint8))


def read_mask(path: Path) -> tuple[Scan, Provenance]:
    """Return all labels of a file as one uint8 mask. Fractions count from one half."""
    layers = read_layers(path)
    mask = as_vessel_mask(functools.reduce(np.logical_or, (layer.values > 0.5 for layer in layers)), layers[0], path)
    return mask, Provenance.from_note(read_fields(path).get(NOTE_KEY, ""), mask.values)
