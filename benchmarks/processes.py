"""Timing a whole process, from its start to its exit."""

import os
import statistics
import subprocess
import sys
from dataclasses import dataclass

# Started through a bare interpreter, because a child inherits its parent's peak of memory.
MEASURE = (
    "import resource, subprocess, sys, time; started = time.perf_counter(); "
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
    "print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20)"
)


@dataclass(frozen=True)
class Timing:
    seconds: float
    gib: float


def timed(module: str, *arguments: object, runs: int = 1, settings: dict[str, str] | None = None) -> Timing:
    """Return the median time of `python -m module`, and its peak of resident memory."""
    command = [sys.executable, "-c", MEASURE, sys.executable, "-m", module, *map(str, arguments)]
    outputs = [subprocess.check_output(command, env=os.environ | (settings or {})) for _ in range(runs)]
    times, memories = zip(*(map(float, output.split()) for output in outputs), strict=True)
    return Timing(statistics.median(times), max(memories))
