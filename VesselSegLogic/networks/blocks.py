"""Layers that both networks use, and the folding that speeds them up for inference."""

import copy
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

ModuleT = TypeVar("ModuleT", bound=nn.Module)

# About one voxel in fifty is vessel. Starting there spares the first hundreds of steps.
BACKGROUND_LOGIT = -4.0


class Foldable(nn.Module):
    """A block with a cheaper equivalent once it is trained."""

    def folded(self) -> nn.Module:
        raise NotImplementedError


def fold(network: ModuleT) -> ModuleT:
    """Return a copy for inference, with batch norm and parallel linear branches merged into single kernels."""

    def replace_blocks(parent: nn.Module) -> None:
        for name, child in parent.named_children():
            replace_blocks(child)
            if isinstance(child, Foldable):
                setattr(parent, name, child.folded())

    network = copy.deepcopy(network).eval().requires_grad_(False)
    replace_blocks(network)
    return network


def convolution_with(kernel: Tensor) -> nn.Conv3d:
    """Return a size-keeping 3x3x3 convolution that holds this kernel."""
    convolution = nn.Conv3d(kernel.shape[1], kernel.shape[0], 3, padding=1, bias=False)
    convolution.weight = nn.Parameter(kernel, requires_grad=False)
    return convolution.eval()


def padded_to_cube(kernel: Tensor) -> Tensor:
    """Centre a point, line or plane kernel in a 3x3x3 one."""
    return nn.functional.pad(kernel, [(3 - size) // 2 for size in reversed(kernel.shape[2:]) for _ in range(2)])


def mixed(pointwise: Tensor, kernel: Tensor) -> Tensor:
    """Return the one kernel that equals `kernel` followed by the 1x1x1 kernel `pointwise`."""
    return (pointwise.flatten(1) @ kernel.flatten(1)).unflatten(1, kernel.shape[1:])


def identity_kernel(like: Tensor, channels: int) -> Tensor:
    return padded_to_cube(torch.eye(channels, dtype=like.dtype, device=like.device)[..., None, None, None])


class ConvUnit(Foldable):
    """Convolution, batch norm and activation, in two or three dimensions. The output is `stride` times smaller."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int | tuple[int, int, int],
        *,
        stride: int = 1,
        dimensions: int = 3,
        activation: nn.Module | None = None,
    ) -> None:
        super().__init__()
        sizes: Any = (kernel,) * dimensions if isinstance(kernel, int) else kernel
        padding: Any = tuple((size - stride) // 2 for size in sizes)
        convolution = nn.Conv3d if dimensions == 3 else nn.Conv2d
        self.convolution = convolution(inputs, outputs, sizes, stride, padding, bias=False)
        self.norm = nn.BatchNorm3d(outputs) if dimensions == 3 else nn.BatchNorm2d(outputs)
        self.activation = activation or nn.ReLU(inplace=True)

    def forward(self, features: Tensor) -> Tensor:
        return self.activation(self.norm(self.convolution(features)))

    def folded(self) -> nn.Module:
        return nn.Sequential(fuse_conv_bn_eval(self.convolution, self.norm), self.activation)


def stem(outputs: int, stride: int, dimensions: int = 3) -> ConvUnit:
    """The first layer: from the image to the grid of the network's body, `stride` times coarser."""
    return ConvUnit(1, outputs, stride + 2, stride=stride, dimensions=dimensions)


class FineHead(nn.Module):
    """The last layer: a logit for every image voxel, from features on a grid `stride` times coarser.

    The features give each voxel an offset and a gain on its own intensity, so a vessel's edge
    keeps the sharpness of the image without any layer running on the fine grid.
    """

    def __init__(self, inputs: int, stride: int, kernel: int) -> None:
        super().__init__()
        self.stride = stride
        self.convolution = nn.Conv3d(inputs, 2 * stride**3, kernel, padding=kernel // 2)
        with torch.no_grad():
            assert self.convolution.bias is not None
            offsets, gains = self.convolution.bias.chunk(2)
            offsets.fill_(BACKGROUND_LOGIT)
            gains.fill_(1.0)

    def forward(self, features: Tensor, image: Tensor) -> Tensor:
        step = self.stride
        terms = self.convolution(features).permute(0, 2, 3, 4, 1).unflatten(-1, (2, step, step, step))
        # Axes: batch, the cell's z, y and x, offset or gain, then the voxel's z, y and x within its cell.
        offset, gain = terms.permute(4, 0, 1, 5, 2, 6, 3, 7).reshape(2, *image.shape).to(image.dtype)
        return torch.addcmul(offset, gain, image)
