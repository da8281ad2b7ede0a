"""Keeping a long-lived worker's memory level.

glibc keeps what one catalogue frees in pieces that the next cannot use, so a worker would grow with every swap.
"""

import ctypes
import gc
import platform

_LIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def configure() -> None:
    """A catalogue's arrays get mappings of their own, which go back to the system when they are freed."""
    if _LIBC is not None:
        _LIBC.mallopt(_M_MMAP_THRESHOLD, 2**20)
        _LIBC.mallopt(_M_TRIM_THRESHOLD, 2**24)  # or the heap would shrink and grow again within each request
        _LIBC.mallopt(_M_ARENA_MAX, 2)


def give_back() -> None:
    """After a catalogue was replaced. Collections are rare in a server, and the old one may be part of a cycle."""
    gc.collect()
    if _LIBC is not None:
        _LIBC.malloc_trim(0)
