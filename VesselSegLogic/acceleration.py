"""A model's network, made as fast as a device allows. float32 is always there, and is what the others are held to."""

import functools

import torch
from torch import Tensor, nn

from .devices import has_bfloat16, to_channels_last
from .model import Model
from .networks import fold, int8


def fastest_precision(model: Model, device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        # float16 has three more bits than bfloat16, which is what keeps the mask the CPU's. Older cards emulate it.
        return torch.float16 if torch.cuda.get_device_capability(device)[0] >= 7 else torch.float32
    if device.type == "cpu" and model.ranges and int8.is_available():
        return torch.int8
    return torch.bfloat16 if has_bfloat16(device) else torch.float32


def largest_tile(model: Model, device: torch.device) -> int:
    """Return it in voxels."""
    if device.type == "cuda":  # one large tile fills a GPU as a batch of small ones would, and wastes less on halo
        return 3 * model.network.tile_voxels
    # Without oneDNN, as on Apple's processors, a convolution first makes 27 copies of its input.
    return model.network.tile_voxels // (1 if torch.backends.mkldnn.is_available() else 4)


@functools.lru_cache(maxsize=2)
def accelerated(model: Model, device: torch.device, precision: torch.dtype) -> nn.Module:
    network = fold(model.network).to(device, precision if precision.is_floating_point else torch.float32)
    to_channels_last(network)
    if precision == torch.int8:
        int8.quantise(network, model.ranges)
    if device.type == "cpu" and precision in (torch.int8, torch.float32) and torch.backends.mkldnn.is_available():
        for parent in list(network.modules()):
            for name, child in parent.named_children():
                if isinstance(child, nn.Conv2d | nn.Conv3d):
                    setattr(parent, name, _OneDnnConvolution(child))
    return network


class _OneDnnConvolution(nn.Module):
    """Left to itself, torch gives small or pointwise float32 convolutions to a kernel up to ten times slower."""

    def __init__(self, convolution: nn.Conv2d | nn.Conv3d) -> None:
        super().__init__()
        self.weight = convolution.weight
        self.arguments: tuple = (convolution.bias, convolution.padding, convolution.stride, convolution.dilation, 1)

    def forward(self, features: Tensor) -> Tensor:
        return torch.mkldnn_convolution(features, self.weight, *self.arguments)
