"""Cutting the working grid into tiles, so that memory does not grow with the scan."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from .grid import Box
from .normalisation import bounding_box

LARGEST_CORE = 160  # voxels along an axis
HALO = 16  # voxels of context on each side of a core, computed and thrown away


@dataclass(frozen=True)
class Tile:
    """The network reads `window`, which may run past the grid's far end, and its answer is kept for `core`."""

    window: Box
    core: Box

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(part.stop - part.start for part in self.window)

    @property
    def core_in_window(self) -> Box:
        return tuple(
            slice(core.start - window.start, core.stop - window.start)
            for core, window in zip(self.core, self.window, strict=True)
        )


def plan_tiles(tissue: np.ndarray, multiple: int, largest_core: int = LARGEST_CORE) -> list[Tile]:
    """Cover the tissue with cores, and leave air out.

    Windows start and end at multiples of `multiple`, so pooling cells and MIP slabs lie the same in every tile.
    """
    tiles = []
    for cell in itertools.product(*(_spans(size, multiple, largest_core) for size in tissue.shape)):
        if not tissue[cell].any():
            continue
        core, window = [], []
        for span, filled, size in zip(cell, bounding_box(tissue[cell]), tissue.shape, strict=True):
            start = (span.start + filled.start) // multiple * multiple
            stop = _rounded_up(span.start + filled.stop, multiple)
            halo = _rounded_up(HALO, multiple)
            core.append(slice(start, min(stop, size)))
            window.append(slice(max(start - halo, 0), min(stop + halo, _rounded_up(size, multiple))))
        tiles.append(Tile(tuple(window), tuple(core)))
    return tiles


def _spans(size: int, multiple: int, largest: int) -> list[slice]:
    length = _rounded_up(math.ceil(size / math.ceil(size / largest)), multiple)
    return [slice(start, start + length) for start in range(0, size, length)]


def _rounded_up(size: int, multiple: int) -> int:
    return math.ceil(size / multiple) * multiple
