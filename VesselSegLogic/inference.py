"""The network over a scan: from its values to a probability on its own grid."""

import math
from collections.abc import Callable

import numpy as np
import torch

from .devices import fast_precision, to_channels_last
from .grid import Orientation, WorkingGrid
from .model import Model
from .networks import fold
from .normalisation import NORMALISATIONS
from .scan import Scan
from .tiles import LARGEST_CORE, plan_tiles

CERTAIN = 255  # probabilities are kept as bytes


def vessel_probability(
    scan: Scan,
    model: Model,
    device: torch.device,
    report: Callable[[float], None] = lambda _: None,
    *,
    precision: torch.dtype | None = None,
    largest_core: int = LARGEST_CORE,
) -> np.ndarray:
    """Return bytes from 0 to `CERTAIN`, shaped like the scan. `report` gets the share done before each tile."""
    orientation = Orientation.of(scan)
    values = orientation.view(scan.values)
    normalisation = NORMALISATIONS[model.settings.normalisation]
    levels = normalisation.measure(values)
    tissue = values > levels.offset + normalisation.tissue * levels.scale
    grid = WorkingGrid.around(tissue, scan.spacing[list(orientation.order)], model.settings.spacing_mm)
    tiles = plan_tiles(grid.covers(tissue), model.network.size_multiple, largest_core)
    del tissue

    network = fold(model.network).to(device, precision or fast_precision(device))
    to_channels_last(network)
    working = np.zeros(grid.shape, np.uint8)
    done, total = 0, sum(math.prod(tile.shape) for tile in tiles)
    for tile in tiles:
        report(done / total)
        block = (grid.read(values, tile.window) - np.float32(levels.offset)) / np.float32(levels.scale)
        beyond = [(0, wanted - size) for wanted, size in zip(tile.shape, block.shape, strict=True)]
        image = normalisation.compress(np.pad(block, beyond, constant_values=normalisation.air))
        with torch.inference_mode():
            logits = network(torch.from_numpy(image).to(device)[None, None])[0, 0][tile.core_in_window]
            working[tile.core] = logits.sigmoid().mul_(CERTAIN).round_().byte().cpu().numpy()
        done += math.prod(tile.shape)

    probability = np.zeros(scan.values.shape, np.uint8)
    grid.write_back(working, orientation.view(probability))
    return probability
