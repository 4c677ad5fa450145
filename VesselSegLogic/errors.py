"""The errors that users see."""

import contextlib
import re
from collections.abc import Iterator, Sequence


class VesselSegError(Exception):
    """A problem that the user can put right. Its message names the cause and the remedy."""


class Cancelled(Exception):  # noqa: N818 - a request, not an error
    """The caller asked for the run to stop."""


def all_faults(faults: Sequence[str]) -> VesselSegError:
    """Return one error that lists them all, so that they can be put right in one go."""
    lines = list(dict.fromkeys(faults))
    return VesselSegError(lines[0] if len(lines) == 1 else "\n  ".join([f"{len(lines)} things to put right:", *lines]))


@contextlib.contextmanager
def memory_errors_explained() -> Iterator[None]:
    """NumPy, torch, ITK and the loader of libraries each have their own way to say that memory ran out."""
    try:
        yield
    except (MemoryError, RuntimeError, ImportError) as error:
        is_about_memory = re.search(r"allocate|bad_alloc|out of memory|failed to map segment", str(error))
        if not (isinstance(error, MemoryError) or is_about_memory):
            raise
        raise VesselSegError(
            "There is not enough memory for this scan; crop it to the head, or close other programs."
        ) from error
