"""Memory that one worker shares with its owner: first for the owner's arrays, then for clips that are no part
of one. Only the pages that have been written take memory.
"""

import mmap
import os
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

ARRAY_BYTES = 512 << 20
"""Over two hours of float32."""
CLIP_BYTES = 256 << 20


class SharedArray(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    dtype: str
    order: Literal["C", "F"]


def can_share(array: NDArray[Any]) -> bool:
    """Only in a layout that the copy keeps, as the order of a sum changes its last bits."""
    return type(array) in (np.ndarray, np.memmap) and array.flags.forc and array.nbytes < ARRAY_BYTES


class SharedAudio:
    """Each side reserves and writes only in its own part."""

    def __init__(self, descriptor: int, *, owner: bool) -> None:
        self._memory = mmap.mmap(descriptor, 0)
        self.samples = np.frombuffer(self._memory, np.float32)
        boundary = len(self._memory) - CLIP_BYTES
        self._first, self._end = (0, boundary) if owner else (boundary, len(self._memory))
        self._ends: dict[int, int] = {}

    @staticmethod
    def create_file() -> int:
        descriptor = os.memfd_create("tachy-recordings")
        try:
            os.ftruncate(descriptor, ARRAY_BYTES + CLIP_BYTES)
        except OSError:
            os.close(descriptor)
            raise
        return descriptor

    def reserve(self, array: NDArray[Any]) -> SharedArray | None:
        """The lowest place that is free, as a fresh page costs several times its copy."""
        offset, size = self._first, (array.nbytes // mmap.PAGESIZE + 1) * mmap.PAGESIZE
        for start, end in sorted(self._ends.items()):
            if start - offset >= size:
                break
            offset = end
        if offset + size > self._end:
            return None
        self._ends[offset] = offset + size
        return SharedArray(offset, array.shape, array.dtype.str, "C" if array.flags.c_contiguous else "F")

    def release(self, place: SharedArray) -> None:
        del self._ends[place.offset]

    def view(self, place: SharedArray) -> NDArray[Any]:
        return np.ndarray(place.shape, place.dtype, self._memory, place.offset, order=place.order)

    def give_back_pages(self) -> None:
        """Their contents are lost."""
        with suppress(OSError):  # Some sandboxes lack the call.
            self._memory.madvise(mmap.MADV_REMOVE)
