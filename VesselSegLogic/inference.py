"""The network over a scan: from its values to a probability on its own grid."""

import math
from collections.abc import Callable

import numpy as np
import torch

from .cleanup import CERTAIN
from .devices import fast_precision, to_channels_last
from .errors import VesselSegError
from .grid import WHOLE, Box, Orientation, WorkingGrid, near_body, only_within
from .model import Model
from .networks import fold
from .normalisation import NORMALISATIONS
from .scan import Scan
from .tiles import LARGEST_CORE, plan_tiles


def vessel_probability(
    scan: Scan,
    model: Model,
    device: torch.device,
    *,
    region: Box = WHOLE,
    report: Callable[[float], None] = lambda _: None,
    precision: torch.dtype | None = None,
    largest_core: int = LARGEST_CORE,
) -> np.ndarray:
    """Return bytes from 0 to `CERTAIN`, shaped like the scan. `report` gets the share done before each tile.

    The levels and the grid come from the whole scan, so a region gets the same answer as it does in a whole run.
    """
    orientation = Orientation.of(scan)
    values = orientation.view(scan.values)
    normalisation = NORMALISATIONS[model.settings.normalisation]
    levels = normalisation.measure(values)
    tissue = scan.values > levels.offset + normalisation.tissue * levels.scale
    spacing = scan.spacing[list(orientation.order)]
    if is_ct := model.settings.modality == "cta":
        oriented = orientation.view(tissue)
        oriented &= near_body(oriented, spacing)
    grid = WorkingGrid.around(orientation.view(tissue), spacing, model.settings.spacing_mm)
    wanted = grid.covers(orientation.view(only_within(tissue, region)))
    tiles = plan_tiles(wanted, model.network.size_multiple, largest_core)
    del wanted

    network = fold(model.network).to(device, precision or fast_precision(device))
    to_channels_last(network)
    working = np.zeros(grid.shape, np.uint8)
    done, total = 0, sum(math.prod(tile.shape) for tile in tiles)
    for tile in tiles:
        report(done / total)
        block = (grid.read(values, tile.window) - np.float32(levels.offset)) / np.float32(levels.scale)
        beyond = [(0, full - size) for full, size in zip(tile.shape, block.shape, strict=True)]
        image = normalisation.compress(np.pad(block, beyond, constant_values=normalisation.air))
        with torch.inference_mode():
            logits = network(_as_tensor(image, torch.float32).to(device)[None, None])[0, 0][tile.core_in_window]
            if not logits.sum().isfinite():  # bfloat16 has float32's range, so trying that instead would not help
                raise VesselSegError("The model gave values that are not numbers; its file is damaged, so use another.")
            _as_tensor(working, torch.uint8)[tile.core] = logits.sigmoid().mul_(CERTAIN).round_().byte().cpu()
        done += math.prod(tile.shape)

    probability = np.zeros(scan.values.shape, np.uint8)
    grid.write_back(working, orientation.view(probability))
    if is_ct:  # not so in TOF, where a lumen's dark core can be darker than tissue
        probability *= tissue
    return only_within(probability, region)


def _as_tensor(array: np.ndarray, dtype: torch.dtype) -> torch.Tensor:
    """Share memory without torch's NumPy bridge, which fails for torch 2.2 beside NumPy 2, as in Slicer on macOS."""
    return torch.frombuffer(array, dtype=dtype).view(array.shape)
