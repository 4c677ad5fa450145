"""What the `vesselseg` and `vesselseg-train` commands share."""

import argparse
import contextlib
import gc
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence

from .errors import VesselSegError, memory_errors_explained

DEVICES = ("auto", "cpu", "cuda", "mps")


def positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def positive_number(text: str) -> float:
        if not kind(text) > 0:
            raise argparse.ArgumentTypeError(f"{text} is not above zero")
        return kind(text)

    return positive_number


def add_compute_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=DEVICES, default="auto", help="auto takes CUDA if present, else the CPU")
    parser.add_argument("--threads", type=positive(int), metavar="N", help="CPU threads (default: one per core)")


@contextlib.contextmanager
def libraries_silenced(stream: int = 2) -> Iterator[None]:
    """ITK's readers print their own complaints about a damaged file, straight to the process's error stream."""
    usual = os.dup(stream)
    with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), stream)
    try:
        yield
    finally:
        os.dup2(usual, stream)
        os.close(usual)


@contextlib.contextmanager
def importing_torch() -> Iterator[None]:
    """Torch makes a million lasting objects: keep the collector off them, and let a reading thread in between."""
    usual_interval = sys.getswitchinterval()
    sys.setswitchinterval(5e-5)  # gzip asks for the interpreter again after every 8 kB
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        sys.setswitchinterval(usual_interval)


def run_command(parser: argparse.ArgumentParser, argv: Sequence[str] | None) -> int:
    """Run the chosen subcommand and return the exit status. What the user can put right gets no traceback."""
    arguments = parser.parse_args(argv)
    # A scheduler's SIGTERM unwinds like Ctrl-C, so that no draft file stays behind.
    usual_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with memory_errors_explained():
            arguments.run(arguments)
    except (VesselSegError, OSError) as error:
        print(f"{parser.prog}: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"{parser.prog}: stopped.", file=sys.stderr)
        return 130
    finally:
        signal.signal(signal.SIGTERM, usual_handler)
    return 0
