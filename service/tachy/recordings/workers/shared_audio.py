"""Memory that one worker shares with its owner. An array is copied there once, and its clips never are."""

import mmap
import os
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

SHARED_BYTES = 512 << 20
"""Over two hours of float32. Only the pages that have been written take memory."""


class SharedArray(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    dtype: str
    order: Literal["C", "F"]


def can_share(array: NDArray[Any]) -> bool:
    """Only in a layout that the copy keeps, as the order of a sum changes its last bits."""
    return type(array) in (np.ndarray, np.memmap) and array.flags.forc and array.nbytes <= SHARED_BYTES


class SharedAudio:
    """Only the owner reserves and writes."""

    def __init__(self, descriptor: int) -> None:
        self._memory = mmap.mmap(descriptor, 0)
        self.samples = np.frombuffer(self._memory, np.float32)
        self._ends: dict[int, int] = {}

    @staticmethod
    def create_file() -> int:
        descriptor = os.memfd_create("tachy-recordings")
        try:
            os.ftruncate(descriptor, SHARED_BYTES)
        except OSError:
            os.close(descriptor)
            raise
        return descriptor

    def reserve(self, array: NDArray[Any]) -> SharedArray | None:
        """The lowest place that is free, as a fresh page costs several times its copy."""
        offset = 0
        for start, end in sorted(self._ends.items()):
            if start - offset >= array.nbytes:
                break
            offset = end
        if offset + array.nbytes > len(self._memory):
            return None
        self._ends[offset] = offset + array.nbytes + -array.nbytes % mmap.PAGESIZE
        return SharedArray(offset, array.shape, array.dtype.str, "C" if array.flags.c_contiguous else "F")

    def release(self, place: SharedArray) -> None:
        del self._ends[place.offset]

    def view(self, place: SharedArray) -> NDArray[Any]:
        return np.ndarray(place.shape, place.dtype, self._memory, place.offset, order=place.order)

    def give_back_pages(self) -> None:
        """Their contents are lost."""
        with suppress(OSError):  # Some sandboxes lack the call.
            self._memory.madvise(mmap.MADV_REMOVE)
