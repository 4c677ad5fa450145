"""A scan as a network sees it: turned to the patient's axes, cropped to the head, at a spacing it knows, normalised."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .grid import Box, Orientation, near_body
from .model import ModelSettings
from .normalisation import NORMALISATIONS, bounding_box
from .scan import Scan

# Resampling blurs thin vessels, so a spacing this close to the network's range is left as it is.
SPACING_TOLERANCE = 1.04
SLAB_SLICES = 16
CPU = torch.device("cpu")


def as_tensor(array: np.ndarray) -> Tensor:
    """Share memory without torch's NumPy bridge, which fails for torch 2.2 beside NumPy 2, as in Slicer on macOS."""
    return torch.frombuffer(array, dtype=getattr(torch, array.dtype.name)).view(array.shape)


def as_bytes(tensor: Tensor) -> np.ndarray:
    array = np.empty(tensor.shape, np.uint8)
    as_tensor(array).copy_(tensor.byte())
    return array


@dataclass(frozen=True)
class WorkingGrid:
    """A grid of `shape` voxels over the box `head` of an oriented scan. Arrays are given in the scan's order."""

    orientation: Orientation
    head: Box
    shape: tuple[int, ...]

    @classmethod
    def around(cls, tissue: Scan, known_mm: Sequence[float]) -> "WorkingGrid":
        orientation = Orientation.of(tissue)
        oriented, spacing = orientation.view(tissue.values), tissue.spacing[list(orientation.order)]
        head = bounding_box(oriented)
        ratio = spacing / np.clip(spacing, min(known_mm), max(known_mm))
        ratio[np.abs(np.log(ratio)) < np.log(SPACING_TOLERANCE)] = 1
        return cls(orientation, head, tuple(max(1, round(size)) for size in oriented[head].shape * ratio))

    def read(self, array: np.ndarray, box: Box, device: torch.device = CPU) -> Tensor:
        """Return a box of the working grid as float32, interpolated on the device."""
        return _resized(self.orientation.view(array)[self.head], self.shape, box, device)

    def covers(self, mask: np.ndarray) -> np.ndarray:
        """Return the mask's nearest voxel for each working voxel."""
        mask = self.orientation.view(mask)[self.head]
        for axis, (old, new) in enumerate(zip(mask.shape, self.shape, strict=True)):
            if old != new:
                mask = mask.take(((np.arange(new) + 0.5) * old / new).astype(int), axis)
        return mask

    def write_back(self, working: np.ndarray, array: np.ndarray, device: torch.device = CPU) -> None:
        """Interpolate working bytes into an array of zeros, a slab at a time to bound memory."""
        target = self.orientation.view(array)[self.head]
        if target.shape == working.shape:
            target[...] = working
            return
        spans = []
        for filled, old, new in zip(bounding_box(working), self.shape, target.shape, strict=True):
            start, stop, _ = filled.indices(old)
            spans.append(slice(max((start - 1) * new // old, 0), min((stop + 1) * new // old + 1, new)))
        for start in range(spans[0].start, spans[0].stop, SLAB_SLICES):
            box = (slice(start, start + SLAB_SLICES), *spans[1:])
            target[box] = as_bytes(_resized(working, target.shape, box, device).round_())


class WorkingScan:
    """The levels and the grid come from the whole scan, so any box gets the values that it has in a whole run."""

    def __init__(self, scan: Scan, settings: ModelSettings) -> None:
        self.values = scan.values
        self.normalisation = NORMALISATIONS[settings.normalisation]
        orientation = Orientation.of(scan)
        self.levels = self.normalisation.measure(orientation.view(scan.values))
        least = self.levels.offset + self.normalisation.tissue * self.levels.scale
        # Compared as an integer where the values are, since NumPy would otherwise convert them all.
        self.tissue = scan.values > (least if scan.values.dtype.kind == "f" else int(np.floor(least)))
        if settings.modality == "cta":
            oriented = orientation.view(self.tissue)
            oriented &= near_body(oriented, scan.spacing[list(orientation.order)])
        self.grid = WorkingGrid.around(Scan(self.tissue, scan.affine), settings.spacing_mm)

    def read(self, box: Box, device: torch.device = CPU) -> Tensor:
        """Return a box in the modality's units. What lies past the grid's far ends is air."""
        block = self.grid.read(self.values, box, device).sub_(self.levels.offset).div_(self.levels.scale)
        beyond = [part.stop - part.start - size for part, size in zip(box, block.shape, strict=True)]
        padding = [side for count in reversed(beyond) for side in (0, count)]
        return torch.nn.functional.pad(block, padding, value=self.normalisation.air) if any(beyond) else block


def _resized(values: np.ndarray, shape: Sequence[int], box: Box, device: torch.device) -> Tensor:
    """Return `box` of what `values` would be if stretched to `shape`, reading only the voxels that it needs."""
    positions = [
        np.clip((np.arange(new)[part] + 0.5) * old / new - 0.5, 0, old - 1)
        for old, new, part in zip(values.shape, shape, box, strict=True)
    ]
    needed = values[tuple(slice(int(along[0]), int(np.ceil(along[-1])) + 1) for along in positions)]
    block = as_tensor(needed.astype(np.float32, order="C")).to(device)
    for axis in np.argsort(np.divide(shape, values.shape)).tolist():  # shrink first, so that later steps are cheap
        if shape[axis] != values.shape[axis]:
            block = _interpolated(block, positions[axis] - int(positions[axis][0]), axis)
    return block


def _interpolated(values: Tensor, positions: np.ndarray, axis: int) -> Tensor:
    """Interpolate linearly along one axis, at fractional indices."""
    below = as_tensor(positions.astype(np.int64)).to(values.device)
    above = (below + 1).clamp_(max=values.shape[axis] - 1)
    share = as_tensor((positions % 1).astype(np.float32)).to(values.device).view(-1, *[1] * (2 - axis))
    if axis == 2:  # torch's quick way along the last axis is for matrices only
        rows = values.flatten(0, 1)
        return rows.index_select(1, below).lerp_(rows.index_select(1, above), share).unflatten(0, values.shape[:2])
    return values.index_select(axis, below).lerp_(values.index_select(axis, above), share)
