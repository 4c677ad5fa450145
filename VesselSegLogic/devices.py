"""Where the network runs, and in what precision and memory layout."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import nn

from .commands import DEVICES
from .errors import VesselSegError

CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def choose_device(name: str) -> torch.device:
    if name not in DEVICES:
        raise VesselSegError(f"There is no device {name!r}; choose one of {', '.join(DEVICES)}.")
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if (name == "cuda" and not torch.cuda.is_available()) or (name == "mps" and not torch.backends.mps.is_available()):
        raise VesselSegError(f"PyTorch {torch.__version__} finds no {name} device here; choose the device auto or cpu.")
    return torch.device(name)


def describe(device: torch.device) -> str:
    """Name the GPU and the build of torch, which is what decides whether the two fit."""
    card = device.type
    if card == "cuda":
        with contextlib.suppress(RuntimeError):  # a driver that fails to start cannot name its card either
            card = torch.cuda.get_device_name(device)
    return f"The GPU ({card}, with PyTorch {torch.__version__})"


def has_bfloat16(device: torch.device) -> bool:
    """Tell whether the hardware computes in bfloat16, rather than emulating it."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    # torch 2.2 cannot tell, and so gets float32. The second test follows oneDNN's own limit on instructions.
    has_instructions = getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
    return device.type == "cpu" and has_instructions and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def to_channels_last(network: nn.Module) -> None:
    """Lay the kernels out as the fastest convolutions want them. The networks do the same for their input."""
    for parameter in network.parameters():
        if parameter.dim() > 3:
            layout = torch.channels_last_3d if parameter.dim() == 5 else torch.channels_last
            parameter.data = parameter.data.contiguous(memory_format=layout)


def cores_of_quota() -> float:
    """Return a container's share of CPU time, in cores. torch follows affinity, but not this."""
    quota, period = CPU_QUOTA.read_text().split() if CPU_QUOTA.exists() else ("max", "")
    return math.inf if quota == "max" else math.ceil(int(quota) / int(period))


@contextlib.contextmanager
def cpu_threads(count: int | None) -> Iterator[None]:
    """Use this many threads for a while, or if None, torch's present number within the process's quota."""
    before = torch.get_num_threads()
    torch.set_num_threads(count or int(min(before, cores_of_quota())))
    try:
        yield
    finally:
        torch.set_num_threads(before)
