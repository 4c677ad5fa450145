"""Cutting the working grid into tiles, so that memory does not grow with the scan."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .grid import Box
from .normalisation import bounding_box

SMALLEST_CORE = 32  # voxels along an axis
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


def plan_tiles(tissue: np.ndarray, multiple: int, most_voxels: int) -> list[Tile]:
    """Cover the tissue with cores, and leave air out.

    Windows start and end at multiples of `multiple`, so pooling cells and MIP slabs lie the same in every tile.
    """
    if not tissue.any():
        return []
    tiles = []
    for cell in _cells(bounding_box(tissue), multiple, most_voxels):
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


def _cells(box: Box, multiple: int, most_voxels: int) -> Iterator[Box]:
    """Divide a box so that its windows hold the least halo, and none more than `most_voxels`."""
    starts = [part.start // multiple * multiple for part in box]
    sizes = [part.stop - start for part, start in zip(box, starts, strict=True)]

    def lengths(size: int) -> set[int]:
        return {_rounded_up(math.ceil(size / count), multiple) for count in range(1, size // SMALLEST_CORE + 2)}

    def cost(cell: tuple[int, ...]) -> tuple[int, int]:
        counts = [math.ceil(size / length) for size, length in zip(sizes, cell, strict=True)]
        window = math.prod(length + HALO * min(count - 1, 2) for length, count in zip(cell, counts, strict=True))
        total = math.prod(size + 2 * HALO * (count - 1) for size, count in zip(sizes, counts, strict=True))
        return max(window, most_voxels), total

    best = min(itertools.product(*map(lengths, sizes)), key=cost)
    return itertools.product(
        *(
            [slice(at, at + length) for at in range(start, start + size, length)]
            for start, size, length in zip(starts, sizes, best, strict=True)
        )
    )


def _rounded_up(size: int, multiple: int) -> int:
    return math.ceil(size / multiple) * multiple
