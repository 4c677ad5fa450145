"""The papers' losses. All take a weight per voxel, so that unknown voxels count for nothing."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from VesselSegLogic.networks import DualPathNet, Network

TERMS = ("dice", "squared-dice", "tversky", "focal-tversky", "cross-entropy")
SMOOTHING = 1.0


@dataclass(frozen=True)
class Loss:
    """A weighted sum of terms on the voxels, plus `mip_weight` times the same on a dual-path network's MIPs.

    Attributes:
        terms: the weight of each of `TERMS` that is used.
        false_positive_share: Tversky's weight on false positives; the rest lies on false negatives.
        focal_exponent: the power that focal Tversky raises Tversky's loss to.
        per_sample: average each patch's own loss. Otherwise overlaps are summed over the batch, which is steadier
            where a patch has no vessel, but makes several processes differ from one with a larger batch.
    """

    terms: dict[str, float]
    false_positive_share: float = 0.3
    focal_exponent: float = 0.75
    mip_weight: float = 0.25
    per_sample: bool = False

    def __post_init__(self) -> None:
        if not self.terms or not set(self.terms) <= set(TERMS):
            raise ValueError(f"the loss terms must be among {', '.join(TERMS)}")

    def of_network(self, network: Network, image: Tensor, label: Tensor, weight: Tensor) -> Tensor:
        if not isinstance(network, DualPathNet):
            return self.of_logits(network(image), label, weight)
        logits, mip_logits = network.both_paths(image)
        loss = self.of_logits(logits, label, weight)
        # Along a ray, a known vessel outranks an unknown voxel, which outranks background.
        rank = torch.where(weight > 0, torch.where(label > 0.5, 2.0, 0.0), 1.0)
        for slabs, stack in zip(network.slabs, mip_logits, strict=True):
            highest = slabs.project(rank)[0]
            mip_loss = self.of_logits(stack, (highest == 2).float(), (highest != 1).float())
            loss = loss + self.mip_weight / len(mip_logits) * mip_loss
        return loss

    def of_logits(self, logits: Tensor, label: Tensor, weight: Tensor) -> Tensor:
        batch = (logits.float(), label, weight)
        groups = list(zip(*batch, strict=True)) if self.per_sample else [batch]
        terms = [share * self._term(name, *group) for group in groups for name, share in self.terms.items()]
        return torch.stack(terms).sum() / len(groups)

    def _term(self, name: str, logits: Tensor, label: Tensor, weight: Tensor) -> Tensor:
        if name == "cross-entropy":
            return nn.functional.binary_cross_entropy_with_logits(logits, label, weight)
        probability = logits.sigmoid()
        predicted, true = weight * probability, weight * label
        overlap = (predicted * label).sum()
        if name == "dice":
            return 1 - (2 * overlap + SMOOTHING) / (predicted.sum() + true.sum() + SMOOTHING)
        if name == "squared-dice":
            return 1 - (2 * overlap + SMOOTHING) / ((predicted * probability).sum() + (true * label).sum() + SMOOTHING)
        share = self.false_positive_share
        tversky = 1 - (overlap + SMOOTHING) / (share * predicted.sum() + (1 - share) * true.sum() + SMOOTHING)
        return tversky if name == "tversky" else tversky.clamp(min=1e-6) ** self.focal_exponent
