"""The processes that train one network together: one, or as many as `torchrun` started."""

import contextlib
import os
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import TypeVar

import torch
from torch import distributed, nn

from VesselSegLogic.devices import choose_device
from VesselSegLogic.errors import VesselSegError

T = TypeVar("T")


@contextlib.contextmanager
def joined(device_name: str) -> Iterator[None]:
    """Join the others, if `torchrun` started any, and take this process's own GPU."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield
        return
    if is_cuda := choose_device(device_name).type == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    # The others wait while the first checks a cohort, which can take hours.
    distributed.init_process_group("cpu:gloo,cuda:nccl" if is_cuda else "gloo", timeout=timedelta(days=1))
    try:
        yield
    finally:
        distributed.destroy_process_group()


def size() -> int:
    return distributed.get_world_size() if distributed.is_available() and distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if size() > 1 else 0


def by_first(work: Callable[[], T]) -> T:
    """Have the first process do the work, and give every process its result or its error."""
    if size() == 1:
        return work()
    outcome: list = [None]
    if rank() == 0:
        try:
            outcome = [work()]
        except VesselSegError as error:
            outcome = [error]
    distributed.broadcast_object_list(outcome, device=torch.device("cpu"))
    if isinstance(outcome[0], VesselSegError):
        raise outcome[0]
    return outcome[0]


def sharing_gradients(module: nn.Module) -> nn.Module:
    return nn.parallel.DistributedDataParallel(module) if size() > 1 else module
