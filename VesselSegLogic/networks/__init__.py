"""The two architectures. Each maps an image (batch, 1, z, y, x) to vessel logits of the same shape."""

from typing import Any

from .blocks import fold
from .dual_path import DualPathNet
from .off_enet import OffENet

Network = DualPathNet | OffENet
ARCHITECTURES: dict[str, type[Network]] = {"dual-path": DualPathNet, "off-enet": OffENet}

__all__ = ["DualPathNet", "Network", "OffENet", "build_network", "fold"]


def build_network(architecture: dict[str, Any]) -> Network:
    """Build an untrained network from its `name` and the options of its class."""
    options = dict(architecture)
    return ARCHITECTURES[options.pop("name")](**options)
