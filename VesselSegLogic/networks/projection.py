"""Slab maximum-intensity projections (MIPs), and the way back from them into the volume."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Slabs:
    """Slabs across one axis (0, 1, 2 for z, y, x), in voxels. The last is cut short, so all voxels are covered."""

    axis: int
    thickness: int
    stride: int

    def project(self, volume: Tensor) -> tuple[Tensor, Tensor]:
        """Return the MIPs of (batch, 1, z, y, x), stacked along the axis, and the flat index of each maximum."""
        kernel, stride = [1, 1, 1], [1, 1, 1]
        kernel[self.axis] = min(self.thickness, volume.shape[2 + self.axis])
        stride[self.axis] = self.stride
        return nn.functional.max_pool3d_with_indices(volume, kernel, stride, ceil_mode=True)

    def as_pictures(self, stack: Tensor) -> Tensor:
        """Turn stacked MIPs into a 2D batch: (batch * slabs, channels, rows, columns)."""
        return stack.movedim(2 + self.axis, 1).flatten(0, 1)

    def as_stack(self, pictures: Tensor, batch: int) -> Tensor:
        """Undo `as_pictures`."""
        return pictures.unflatten(0, (batch, -1)).movedim(1, 2 + self.axis)


def unproject(stacks: Sequence[Tensor], sources: Sequence[Tensor], shape: Sequence[int]) -> Tensor:
    """Add each MIP pixel's features to the voxel that gave its maximum; return (batch, channels, *shape)."""
    batch, channels = stacks[0].shape[:2]
    volume = stacks[0].new_zeros(batch, math.prod(shape), channels)
    samples = torch.arange(batch, device=volume.device)[:, None]
    for stack, source in zip(stacks, sources, strict=True):
        features = stack.movedim(1, -1).reshape(batch, -1, channels)
        volume.index_put_((samples, source.reshape(batch, -1)), features, accumulate=True)
    return volume.unflatten(1, shape).movedim(-1, 1)
