"""Labels as people save them: a label map, or a Slicer segmentation that may be cropped and have several layers."""

import itertools
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage

from ..errors import VesselSegError
from ..normalisation import bounding_box
from ..scan import Scan
from .image_file import read_fields
from .mask_file import as_vessel_mask, read_layers

OFF_LATTICE = 0.05  # of a voxel


@dataclass(frozen=True)
class Label:
    name: str
    value: int
    layer: int = 0


@dataclass(frozen=True)
class LabelFile:
    path: Path
    layers: list[Scan]
    labels: list[Label]

    @classmethod
    def read(cls, path: Path, names: Mapping[int, str] | None = None) -> "LabelFile":
        """`names` are for a plain label map's values. Fractions, as in a probability, count from one half."""
        layers, fields = read_layers(path), read_fields(path)
        segments = [key.removesuffix("_Name") for key in fields if re.fullmatch(r"Segment\d+_Name", key)]
        labels = [
            Label(
                fields[f"{segment}_Name"],
                int(fields.get(f"{segment}_LabelValue", 1)),
                int(fields.get(f"{segment}_Layer", segment.removeprefix("Segment"))),  # older files: a layer each
            )
            for segment in segments
        ]
        if not labels or max(label.layer for label in labels) >= len(layers):
            present = np.unique(np.rint(layers[0].values[layers[0].values > 0.5])).astype(int).tolist()
            labels = [Label((names or {}).get(value, str(value)), value) for value in present]
        return cls(path, layers, labels)

    def named(self, wanted: Collection[str]) -> list[Label]:
        """Return the labels whose name or value is among `wanted`."""
        folded = {word.casefold() for word in wanted}
        return [label for label in self.labels if {label.name.casefold(), str(label.value)} & folded]

    def merged(self, labels: Collection[Label]) -> Scan:
        mask = np.zeros(self.layers[0].values.shape, bool)
        for number, layer in enumerate(self.layers):
            voxels = np.flatnonzero(layer.values > 0.5)
            values = [label.value for label in labels if label.layer == number]
            mask.flat[voxels[np.isin(np.rint(layer.values.flat[voxels]), values)]] = True
        return as_vessel_mask(mask, self.layers[0], self.path)


def on_grid_of(mask: Scan, other: Scan, path: Path) -> np.ndarray:
    """Return the mask of the file `path` on another image's grid.

    Any mask may be cropped, padded or stored along other axes. Only a Slicer segmentation is resampled:
    in other files, another grid more often means a lost header.
    """
    if mask.has_grid_of(other):
        return mask.values
    if not mask.values.any():
        return np.zeros(other.values.shape, np.uint8)
    box = bounding_box(mask.values)
    to_other = np.linalg.solve(other.affine, mask.affine)
    corners = np.array([(*corner, 1) for corner in itertools.product(*((s.start, s.stop - 1) for s in box[::-1]))])
    placed = corners @ to_other.T
    is_shift = (
        np.abs(np.rint(to_other[:3, :3])).sum() == 3
        and np.abs(placed - corners @ np.rint(to_other).T).max() < OFF_LATTICE
    )
    if not is_shift and not path.name.lower().endswith(".seg.nrrd"):
        raise VesselSegError(
            f"{path} has {_grid_text(mask)}, which do not lie on the {_grid_text(other)} of its partner; "
            "save it on the same grid."
        )
    back = np.linalg.inv(np.rint(to_other) if is_shift else to_other)
    moved = ndimage.affine_transform(
        mask.values, back[2::-1, 2::-1], back[2::-1, 3], other.values.shape, order=0, mode="grid-constant"
    )
    kept = np.count_nonzero(moved) * other.voxel_mm3 / (np.count_nonzero(mask.values) * mask.voxel_mm3)
    if kept < (0.999 if is_shift else 0.8):
        raise VesselSegError(f"{1 - kept:.0%} of {path} lies outside its partner; check that they belong together.")
    return moved


def _grid_text(image: Scan) -> str:
    size, spacing = (" x ".join(f"{number:.4g}" for number in row[::-1]) for row in (image.values.shape, image.spacing))
    return f"{size} voxels of {spacing} mm from {np.round(image.affine[:3, 3], 1).tolist()}"
