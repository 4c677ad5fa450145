"""The network over a scan: from its values to a probability on its own grid."""

import math
from collections.abc import Callable

import numpy as np
import torch

from .acceleration import accelerated, fastest_precision, largest_tile
from .cleanup import CERTAIN
from .errors import VesselSegError
from .grid import WHOLE, Box, only_within
from .model import Model
from .scan import Scan
from .tiles import plan_tiles
from .working_grid import WorkingScan, as_bytes


def vessel_probability(
    scan: Scan,
    model: Model,
    device: torch.device,
    *,
    region: Box = WHOLE,
    report: Callable[[float], None] = lambda _: None,
    precision: torch.dtype | None = None,
    tile_voxels: int | None = None,
) -> np.ndarray:
    """Return bytes from 0 to `CERTAIN`, shaped like the scan. `report` gets the share done before each tile."""
    working = WorkingScan(scan, model.settings)
    tile_voxels = tile_voxels or largest_tile(model, device)
    wanted = working.grid.covers(only_within(working.tissue, region))
    tiles = plan_tiles(wanted, model.network.size_multiple, tile_voxels)
    del wanted
    precision = precision or fastest_precision(model, device)
    network = accelerated(model, device, precision)

    answer = np.zeros(working.grid.shape, np.uint8)
    done, total = 0, sum(math.prod(tile.shape) for tile in tiles)
    for tile in tiles:
        report(done / total)
        with torch.inference_mode():
            image = working.normalisation.compress(working.read(tile.window, device))
            logits = network(image[None, None])[0, 0][tile.core_in_window]
            if not logits.sum().isfinite():
                if precision == torch.float16:
                    raise RuntimeError("The model's values overflow half precision")
                raise VesselSegError("The model gave values that are not numbers; its file is damaged, so use another.")
            answer[tile.core] = as_bytes(logits.sigmoid().mul_(CERTAIN).round_())
        done += math.prod(tile.shape)

    probability = np.zeros(scan.values.shape, np.uint8)
    working.grid.write_back(answer, probability, device)
    if model.settings.modality == "cta":  # not so in TOF, where a lumen's dark core can be darker than tissue
        probability[region] *= working.tissue[region].view(np.uint8)
    return only_within(probability, region)
