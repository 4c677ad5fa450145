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
        batch, _, *shape = volume.shape
        length, inner = shape[self.axis], math.prod(shape[self.axis + 1 :])
        outer = math.prod(shape[: self.axis])
        # With the later axes as channels, pooling is vectorised over them: ten times faster than in three dimensions.
        rows = volume.reshape(batch, outer, length, inner).movedim(-1, 1)
        window, step = (1, min(self.thickness, length)), (1, self.stride)
        mips, places = nn.functional.max_pool2d_with_indices(rows, window, step, ceil_mode=True)
        sources = places.movedim(1, -1) * inner + torch.arange(inner, device=volume.device)
        shape[self.axis] = -1
        return mips.movedim(1, -1).reshape(batch, 1, *shape), sources.reshape(batch, 1, *shape)

    def as_pictures(self, stack: Tensor) -> Tensor:
        """Turn stacked MIPs into a 2D batch: (batch * slabs, channels, rows, columns)."""
        return stack.movedim(2 + self.axis, 1).flatten(0, 1)

    def as_stack(self, pictures: Tensor, batch: int) -> Tensor:
        """Undo `as_pictures`."""
        return pictures.unflatten(0, (batch, -1)).movedim(1, 2 + self.axis)


def unproject(stacks: Sequence[Tensor], sources: Sequence[Tensor], shape: Sequence[int]) -> Tensor:
    """Add each MIP pixel's features to the voxel that gave its maximum; return (batch, channels, *shape)."""
    batch, channels = stacks[0].shape[:2]
    volume = stacks[0].new_zeros(batch, math.prod(shape) * channels)
    within_voxel = torch.arange(channels, device=volume.device)
    for stack, source in zip(stacks, sources, strict=True):
        places = (source.reshape(batch, -1, 1) * channels + within_voxel).flatten(1)
        volume.scatter_add_(1, places, stack.movedim(1, -1).reshape(batch, -1))
    return volume.unflatten(1, (*shape, channels)).movedim(-1, 1)
