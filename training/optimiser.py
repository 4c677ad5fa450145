"""Optimisers and the learning rate's schedule."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Optimisation:
    """Adam, with a linear warm-up, a plateau and a linear decay.

    Attributes:
        warm_up: the share of the run over which the rate rises.
        decay_from: the share of the run at which it starts to fall ...
        final_rate: ... to this multiple of `learning_rate`.
        kernel_rate: if above 0, the body's kernels are trained by `Muon` at this rate instead.
        average_over: the saved weights are a moving average over about this many steps ...
        snapshots: ... or, if above 0, the plain mean of this many snapshots, evenly spread ...
        snapshots_from: ... from this share of the run to its end.
        mixed_precision: compute in bfloat16 where the CPU or GPU has it.
    """

    learning_rate: float
    weight_decay: float = 0.0
    warm_up: float = 0.0
    decay_from: float = 1.0
    final_rate: float = 1.0
    kernel_rate: float = 0.0
    average_over: int = 1
    snapshots: int = 0
    snapshots_from: float = 0.0
    mixed_precision: bool = True

    @property
    def is_averaging(self) -> bool:
        return self.average_over > 1 or self.snapshots > 1

    def snapshots_at(self, progress: float) -> int:
        """Return how many are due by then."""
        due = self.snapshots * (min(progress, 1) - self.snapshots_from) / (1 - self.snapshots_from)
        return max(int(due + 1e-9), 0)

    def rate_factor(self, progress: float) -> float:
        if progress < self.warm_up:
            return max(progress / self.warm_up, 0.01)
        if progress <= self.decay_from:
            return 1.0
        return 1 + (self.final_rate - 1) * (progress - self.decay_from) / (1 - self.decay_from)

    def build(self, network: nn.Module) -> list[torch.optim.Optimizer]:
        def is_body_kernel(name: str, parameter: Tensor) -> bool:
            is_wide = parameter.dim() > 3 and min(parameter.shape[:2]) >= 8
            return self.kernel_rate > 0 and is_wide and "head" not in name and "branches" not in name

        kernels = [parameter for name, parameter in network.named_parameters() if is_body_kernel(name, parameter)]
        others = [parameter for name, parameter in network.named_parameters() if not is_body_kernel(name, parameter)]
        if not kernels:
            return [torch.optim.Adam(others, self.learning_rate, weight_decay=self.weight_decay)]
        return [
            torch.optim.AdamW(others, self.learning_rate, betas=(0.9, 0.98), weight_decay=self.weight_decay),
            Muon(kernels, self.kernel_rate, self.weight_decay),
        ]


class Muon(torch.optim.Optimizer):
    """Momentum whose update to each kernel is orthogonalised. torch's own version takes no convolutions."""

    MOMENTUM = 0.93

    def __init__(self, kernels: Iterable[Tensor], rate: float, weight_decay: float) -> None:
        super().__init__(kernels, {"lr": rate, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for kernel in group["params"]:
                momentum = self.state[kernel].setdefault("momentum", torch.zeros_like(kernel))
                momentum.lerp_(kernel.grad, 1 - self.MOMENTUM)
                update = _orthogonalised(kernel.grad.lerp(momentum, self.MOMENTUM).flatten(1))
                kernel.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update.view(kernel.shape), alpha=group["lr"])


def _orthogonalised(matrix: Tensor) -> Tensor:
    """Push all singular values to about 1, by five quintic Newton-Schulz steps."""
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix
