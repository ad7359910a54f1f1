"""Copying a batch's clips end to end while other threads keep the GIL."""

import ctypes
import os
from collections.abc import Sequence

import numpy as np

from tachy_engines.backend import Samples

_copy_within = ctypes.CDLL(None).process_vm_readv
_copy_within.argtypes = ctypes.c_int, *(ctypes.c_void_p, ctypes.c_ulong) * 2, ctypes.c_ulong
_copy_within.restype = ctypes.c_ssize_t


def gather(parts: Sequence[Samples], out: Samples) -> None:
    """`np.concatenate` takes the GIL back after each part, and beside a busy thread each time is a wait of
    milliseconds. This system call copies them all at once."""
    if len(parts) == 1:
        out[:] = parts[0]
        return
    parts = [np.ascontiguousarray(part, np.float32) for part in parts]
    spans = np.array([(one.ctypes.data, one.nbytes) for one in (out, *parts)], np.uint64)
    if _copy_within(os.getpid(), spans.ctypes.data, 1, spans[1:].ctypes.data, len(parts), 0) != out.nbytes:
        np.concatenate(parts, out=out)  # Some containers forbid the call.
