"""Getting the C library to reuse large blocks of memory."""

import contextlib
import ctypes
import platform
import threading
from collections.abc import Iterator

_reusing = threading.Lock()


@contextlib.contextmanager
def memory_reused() -> Iterator[None]:
    """Keep freed blocks for the next layer. glibc returns large ones at once, which doubles a run's time."""
    if platform.libc_ver()[0] != "glibc" or not _reusing.acquire(blocking=False):  # an outer block is in charge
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
        _reusing.release()
