"""Where the network runs, and in what precision and memory layout."""

import contextlib
import ctypes
import platform
from collections.abc import Iterator

import torch
from torch import nn

from .commands import DEVICES
from .errors import VesselSegError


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


@contextlib.contextmanager
def cpu_threads(count: int | None) -> Iterator[None]:
    """Use this many threads for a while, or torch's present number if None."""
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextlib.contextmanager
def memory_reused() -> Iterator[None]:
    """Keep freed blocks for the next layer. glibc returns large ones at once, which doubles a run's time."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    trim_threshold, mmap_threshold, mmap_max = -1, -3, -4  # the numbers of these options in malloc.h
    libc.mallopt(trim_threshold, 2**31 - 1)
    libc.mallopt(mmap_max, 0)
    try:
        yield
    finally:  # to where glibc's own adjustment ends in any process that frees large blocks
        for option, value in ((mmap_max, 2**16), (mmap_threshold, 2**25), (trim_threshold, 2**26)):
            libc.mallopt(option, value)
        libc.malloc_trim(0)
