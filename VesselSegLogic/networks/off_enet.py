"""OFF-eNET for CTA: residual blocks with inception modules, growing dilation and up-skips, without pooling."""

import itertools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from .blocks import ConvUnit, FineHead, Foldable, convolution_with, identity_kernel, mixed, padded_to_cube

ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": lambda: nn.ReLU(inplace=True),
    "elu": lambda: nn.ELU(inplace=True),
    "prelu": nn.PReLU,
}
# Two 3x3x3 layers a block, with the first layer and the last, make the count.
BLOCKS_PER_STAGE = {20: (3, 3, 3), 22: (3, 3, 4)}
DILATIONS = (1, 2, 4)


class InceptionModule(Foldable):
    """A 1x1x1 branch, a 3x3x3 branch and the input, concatenated and brought to the block's width.

    All of that is linear, so the kernels are combined first and the features convolved once.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.point = nn.Conv3d(inputs, inputs, 1, bias=False).weight
        self.cube = nn.Conv3d(inputs, outputs, 3, bias=False).weight
        self.merge = nn.Parameter(torch.eye(outputs, outputs + 2 * inputs))

    def kernel(self) -> Tensor:
        branches = (self.cube, padded_to_cube(self.point), identity_kernel(self.point, len(self.point)))
        return mixed(self.merge, torch.cat(branches))

    def forward(self, features: Tensor) -> Tensor:
        return nn.functional.conv3d(features, self.kernel(), padding=1)

    def folded(self) -> nn.Module:
        return convolution_with(self.kernel())


class ResidualBlock(nn.Module):
    """Two pre-activated 3x3x3 convolutions added to the input; the second sits in the inception module."""

    def __init__(self, width: int, inner: int, activation: str, inception: bool) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.BatchNorm3d(width),
            ACTIVATIONS[activation](),
            ConvUnit(width, inner, 3, activation=ACTIVATIONS[activation]()),
            InceptionModule(inner, width) if inception else nn.Conv3d(inner, width, 3, padding=1, bias=False),
        )

    def forward(self, features: Tensor) -> Tensor:
        return self.layers(features).add_(features)


class Dilated(nn.Module):
    """Run blocks with all their convolutions dilated.

    A dilated convolution is a plain one on each of rate³ interleaved grids. Splitting the features
    once for a whole stage gives the same numbers, and trains three times faster on a CPU.
    In inference mode the input is overwritten.
    """

    def __init__(self, rate: int, blocks: Sequence[nn.Module]) -> None:
        super().__init__()
        self.rate = rate
        self.blocks = nn.Sequential(*blocks)

    def forward(self, features: Tensor) -> Tensor:
        batch, channels, *shape = features.shape
        rate = self.rate
        if rate > 1 and features.is_cpu and torch.is_inference_mode_enabled():
            # One grid at a time stays in the processor's cache through the whole stage.
            for z, y, x in itertools.product(range(rate), repeat=3):
                grid = features[..., z::rate, y::rate, x::rate]
                grid.copy_(self.blocks(grid.contiguous(memory_format=torch.channels_last_3d)))
            return features
        depth, height, width = (size // rate for size in shape)
        cells = features.movedim(1, -1).reshape(batch, depth, rate, height, rate, width, rate, channels)
        grids = cells.permute(0, 2, 4, 6, 1, 3, 5, 7).reshape(-1, depth, height, width, channels)
        grids = self.blocks(grids.movedim(-1, 1)).movedim(1, -1).unflatten(0, (batch, rate, rate, rate))
        return grids.permute(0, 4, 1, 5, 2, 6, 3, 7).reshape(batch, *shape, channels).movedim(-1, 1)


class OffENet(nn.Module):
    """Three stages of residual blocks on one grid.

    Args:
        widths: channels of each stage.
        inner_widths: channels between the two convolutions of that stage's blocks.
        stride: how much coarser than the image the stages' grid is.
        layers: 20 or 22.
        activation: "relu", "elu" or "prelu".
        dilation: dilate the second stage by 2 and the third by 4.
        inception: give each block an inception module.
        up_skips: carry the first layer's and the first stage's features to the dilated stages.
    """

    def __init__(
        self,
        *,
        widths: Sequence[int],
        inner_widths: Sequence[int],
        stride: int,
        layers: int = 22,
        activation: str = "relu",
        dilation: bool = True,
        inception: bool = True,
        up_skips: bool = True,
    ) -> None:
        super().__init__()
        self.widths = widths
        self.size_multiple = stride * max(DILATIONS)
        self.tile_voxels = 48_000_000 * stride**3 // max(widths)  # large, since a halo costs 22 layers
        self.stem = nn.Conv3d(1, widths[0], stride + 2, stride, padding=1)
        self.stages = nn.ModuleList(
            Dilated(rate if dilation else 1, [ResidualBlock(width, inner, activation, inception) for _ in range(count)])
            for width, inner, rate, count in zip(widths, inner_widths, DILATIONS, BLOCKS_PER_STAGE[layers], strict=True)
        )
        self.up_skips = nn.ModuleList(nn.Conv3d(widths[0], width, 1, bias=False) for width in widths[1:] if up_skips)
        self.finish = nn.Sequential(nn.BatchNorm3d(widths[-1]), ACTIVATIONS[activation]())
        self.head = FineHead(widths[-1], stride, kernel=3)

    def forward(self, image: Tensor) -> Tensor:
        first = self.stem(image.to(self.stem.weight.dtype, memory_format=torch.channels_last_3d))
        features = self.stages[0](first)
        early = [first, features]
        del first
        for index, width in enumerate(self.widths[1:]):
            if added := width - features.shape[1]:
                features = nn.functional.pad(features, (0, 0, 0, 0, 0, 0, 0, added))
            if self.up_skips:
                features = self.up_skips[index](early.pop(0)).add_(features)
            features = self.stages[index + 1](features)
        return self.head(self.finish(features), image)
