"""The peers' networks alone, with random weights, in float32: the best time of a tile, times the number of tiles."""

import functools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from monai.networks.nets import BasicUNet, DynUNet
from torch import nn

RUNS = 2


def _nnunet(residual: bool) -> nn.Module:
    strides = [1, 2, 2, 2, 2, 2]
    return DynUNet(3, 1, 2, [3] * 6, strides, strides[1:], filters=[32, 64, 128, 256, 320, 320], res_block=residual)


def _vesselboost() -> nn.Module:
    return BasicUNet(3, 1, 1, (16, 32, 64, 128, 256, 16), act="relu", norm="batch")


def best_seconds(work: Callable[[], object], runs: int = RUNS) -> float:
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


@dataclass(frozen=True)
class PeerNetwork:
    build: Callable[[], nn.Module]
    tile: tuple[int, int, int]
    overlap: float

    @functools.cached_property
    def tile_seconds(self) -> float:
        network, image = self.build().eval(), torch.randn(1, 1, *self.tile)
        with torch.inference_mode():
            return best_seconds(lambda: network(image), RUNS if self.overlap else 10)

    def seconds(self, shape: tuple[int, ...]) -> float:
        counts = (
            math.ceil(max(size - side, 0) / (side * (1 - self.overlap))) + 1
            for size, side in zip(shape, self.tile, strict=True)
        )
        return self.tile_seconds * math.prod(counts)


_SHARED = {
    "vesselFM": PeerNetwork(functools.partial(_nnunet, True), (128, 128, 128), 0.5),
    "VesselBoost": PeerNetwork(_vesselboost, (64, 64, 64), 0),
}
PEER_NETWORKS = {
    modality: {"nnU-Net": PeerNetwork(functools.partial(_nnunet, False), tile, 0.5), **_SHARED}
    for modality, tile in (("tof", (64, 192, 160)), ("cta", (96, 160, 128)))
}
