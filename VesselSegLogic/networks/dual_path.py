"""The dual-path network for TOF-MRA: a 3D U-Net beside a 2D U-Net on slab MIPs along three axes."""

import itertools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from .blocks import (
    BACKGROUND_LOGIT,
    ConvUnit,
    FineHead,
    Foldable,
    convolution_with,
    identity_kernel,
    mixed,
    padded_to_cube,
    stem,
)
from .projection import Slabs, unproject

LINES_AND_PLANES = ((1, 1, 3), (1, 3, 1), (3, 1, 1), (1, 3, 3), (3, 1, 3), (3, 3, 1))


class Inception(nn.Module):
    """The paper's block: lines, planes, a cube then a point, and the input, added. Each layer has a ReLU."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(ConvUnit(width, width, shape) for shape in LINES_AND_PLANES)
        self.branches.append(nn.Sequential(ConvUnit(width, width, 3), ConvUnit(width, width, 1)))
        self.norm = nn.BatchNorm3d(width)

    def forward(self, features: Tensor) -> Tensor:
        return self.norm(sum((branch(features) for branch in self.branches), features)).relu_()


class LinearInception(Foldable):
    """The same branches with one ReLU after their sum, so that they run as a single 3x3x3 convolution."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.branches = nn.ParameterList(torch.zeros(width, width, *shape) for shape in LINES_AND_PLANES)
        self.cube = nn.Conv3d(width, width, 3, bias=False).weight
        self.point = nn.Parameter(torch.eye(width))
        self.norm = nn.BatchNorm3d(width)

    def kernel(self) -> Tensor:
        start = mixed(self.point, self.cube) + identity_kernel(self.cube, len(self.cube))
        return sum((padded_to_cube(branch) for branch in self.branches), start)

    def forward(self, features: Tensor) -> Tensor:
        return self.norm(nn.functional.conv3d(features, self.kernel(), padding=1)).relu_()

    def folded(self) -> nn.Module:
        return nn.Sequential(fuse_conv_bn_eval(convolution_with(self.kernel()), self.norm), nn.ReLU(inplace=True))


class SpatialAttention(nn.Module):
    """Multiply the features by the sigmoid of a one-channel convolution of them."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.squeeze = nn.Conv3d(width, 1, 1)

    def forward(self, features: Tensor) -> Tensor:
        return features * self.squeeze(features).sigmoid()


class UNet(nn.Module):
    """A U-Net in two or three dimensions. Each level halves the grid; `gate` weighs its skip connection."""

    def __init__(
        self,
        widths: Sequence[int],
        depths: Sequence[Sequence[int]],
        block: Callable[[int], nn.Module],
        gate: Callable[[int], nn.Module],
        dimensions: int,
    ) -> None:
        super().__init__()
        self.encoders, self.decoders = (
            nn.ModuleList(
                nn.Sequential(*(block(width) for _ in range(count)))
                for width, count in zip(widths, counts, strict=False)
            )
            for counts in depths
        )
        steps = list(itertools.pairwise(widths))
        self.gates = nn.ModuleList(gate(fine) for fine, _ in steps)
        self.downs = nn.ModuleList(ConvUnit(fine, coarse, 2, stride=2, dimensions=dimensions) for fine, coarse in steps)
        self.ups = nn.ModuleList(ConvUnit(coarse, fine, 1, dimensions=dimensions) for fine, coarse in steps)

    def forward(self, features: Tensor, level: int = 0) -> Tensor:
        features = self.encoders[level](features)
        if level == len(self.downs):
            return features
        below = self.ups[level](self.forward(self.downs[level](features), level + 1))
        skip = self.gates[level](features)
        return self.decoders[level](nn.functional.interpolate(below, size=skip.shape[2:]).add_(skip))


class MipPath(nn.Module):
    """The 2D U-Net, which gives `features` numbers for every MIP pixel."""

    def __init__(self, widths: Sequence[int], depth: int, features: int, stride: int) -> None:
        super().__init__()
        depths = ([depth] * len(widths), [depth] * (len(widths) - 1))
        self.layers = nn.Sequential(
            stem(widths[0], stride, dimensions=2),
            UNet(widths, depths, lambda width: ConvUnit(width, width, 3, dimensions=2), nn.Identity, dimensions=2),
            nn.Conv2d(widths[0], features * stride**2, 1),
            nn.PixelShuffle(stride),
        )

    def forward(self, pictures: Tensor) -> Tensor:
        return self.layers(pictures.to(memory_format=torch.channels_last))


class DualPathNet(nn.Module):
    """Both paths and their fusion.

    Args:
        widths: channels at each level of the 3D U-Net.
        encoder_blocks: inception blocks at each level on the way down.
        decoder_blocks: the same on the way up, finest level first.
        mip_widths: channels at each level of the 2D U-Net.
        mip_blocks: convolutions at each of its levels.
        mip_features: channels that return from a MIP pixel to its voxel.
        slabs: (axis, thickness, stride) of the slabs in each direction, in voxels. With none, there is no 2D path.
        stride: how much coarser than the image both U-Nets start.
        linear_branches: keep the inception branches linear, so that they fold.
        inception: without it, a block is one plain 3x3x3 convolution.
        attention: weigh the skip connections by spatial attention.
    """

    def __init__(
        self,
        *,
        widths: Sequence[int],
        encoder_blocks: Sequence[int],
        decoder_blocks: Sequence[int],
        mip_widths: Sequence[int],
        mip_blocks: int,
        mip_features: int,
        slabs: Sequence[Sequence[int]],
        stride: int,
        linear_branches: bool,
        inception: bool = True,
        attention: bool = True,
    ) -> None:
        super().__init__()
        kind = LinearInception if linear_branches else Inception
        block: Callable[[int], nn.Module] = kind if inception else lambda width: ConvUnit(width, width, 3)
        gate = SpatialAttention if attention else nn.Identity
        self.slabs = [Slabs(*direction) for direction in slabs]
        # Tiles start and end at multiples of this, which anchors every level of the U-Nets to the scan.
        self.size_multiple = stride * 2 ** max(len(widths), len(mip_widths))
        self.tile_voxels = 18_000_000 * stride**3 // widths[0]  # small, since fresh memory costs more than halo
        self.stem = stem(widths[0], stride)
        self.volume_path = UNet(widths, (encoder_blocks, decoder_blocks), block, gate, dimensions=3)
        if slabs:
            self.mip_path = MipPath(mip_widths, mip_blocks, mip_features, stride)
            self.mip_head = nn.Linear(mip_features, 1)
            self.lift = nn.Conv3d(mip_features, widths[0], stride, stride, bias=False)
            nn.init.constant_(self.mip_head.bias, BACKGROUND_LOGIT / 2)
        self.fusion = block(widths[0])
        self.head = FineHead(widths[0], stride, kernel=1)

    def forward(self, image: Tensor) -> Tensor:
        return self._run(image)[0]

    def both_paths(self, image: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Return the voxel logits, and the logits of the stacked MIPs in each direction for the MIP loss."""
        logits, stacks = self._run(image)
        return logits, [self.mip_head(stack.movedim(1, -1)).movedim(-1, 1) for stack in stacks]

    def _run(self, image: Tensor) -> tuple[Tensor, list[Tensor]]:
        # The maxima are found before the image is rounded to the layers' precision, which would make ties.
        precision = self.head.convolution.weight.dtype
        stacks, sources = [], []
        for slabs in self.slabs:
            mips, source = slabs.project(image)
            stacks.append(slabs.as_stack(self.mip_path(slabs.as_pictures(mips).to(precision)), len(image)))
            sources.append(source)
        features = self.volume_path(self.stem(image.to(precision, memory_format=torch.channels_last_3d)))
        if stacks:
            features = self.lift(unproject(stacks, sources, image.shape[2:])).add_(features)
        return self.head(self.fusion(features), image), stacks
