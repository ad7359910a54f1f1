"""A pinned host buffer and its twin on the device."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pycuda.driver as pycuda
from numpy.typing import DTypeLike, NDArray

from tachy_engines.batch_shapes import round_up
from tachy_engines.cuda.gpu import Gpu

ALIGNMENT = 256
"""What TensorRT asks of a tensor's address."""

Fields = Mapping[str, tuple[DTypeLike, tuple[int, ...]]]


class Staging:
    """Named arrays in one block, so that one copy moves them all. Only the last may be moved in part."""

    def __init__(self, gpu: Gpu, fields: Fields, device: int | None = None) -> None:
        """`device` is the twin of another with the same fields, where stream order lets them share one."""
        offsets, size = {}, 0
        for name, (dtype, shape) in fields.items():
            offsets[name] = round_up(size, ALIGNMENT)
            size = offsets[name] + math.prod(shape) * np.dtype(dtype).itemsize
        self.offsets, self.nbytes, self.uploaded_bytes = offsets, size, 0
        self._pinned = gpu.pin(size)
        self.device = gpu.allocate(size) if device is None else device
        self.host: dict[str, NDArray[Any]] = {
            name: np.ndarray(shape, dtype, self._pinned, offsets[name])
            for name, (dtype, shape) in fields.items()
        }
        self.addresses = {name: self.device + offset for name, offset in offsets.items()}
        self._last_offset = max(offsets.values())

    def upload(self, last_bytes: int, stream: Any) -> None:
        self.uploaded_bytes = self._last_offset + last_bytes
        pycuda.memcpy_htod_async(self.device, self._pinned[: self.uploaded_bytes], stream)

    def download(self, last_bytes: int, stream: Any) -> None:
        pycuda.memcpy_dtoh_async(self._pinned[: self._last_offset + last_bytes], self.device, stream)
