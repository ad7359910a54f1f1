"""Arrays on a GPU, through the CUDA driver alone."""

import math
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tachy_engines.errors import DeviceError
from tachy_engines.lattice.problem import LossInputError

try:
    from cuda.bindings import driver as driver
except ImportError:
    raise DeviceError("Losses on a GPU need cuda-bindings. Install the `train` extra.") from None


def checked(result: tuple[Any, ...]) -> Any:
    status, *values = result
    if status != driver.CUresult.CUDA_SUCCESS:
        raise DeviceError(f"The CUDA driver reports {status.name}.")
    return values[0] if values else None


class DeviceView(NamedTuple):
    """A contiguous array that someone else owns."""

    pointer: int
    shape: tuple[int, ...]
    typestr: str
    """As in the CUDA array interface, where torch spells bfloat16 `<V2`."""

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * int(self.typestr[2:])

    def to_host(self, stream: int) -> NDArray[Any]:
        array = np.empty(self.shape, self.typestr)
        if array.size:
            checked(driver.cuMemcpyDtoHAsync(array.ctypes.data, self.pointer, array.nbytes, stream))
            checked(driver.cuStreamSynchronize(stream))
        return array


def view_of(name: str, interface: dict[str, Any]) -> DeviceView:
    view = DeviceView(interface["data"][0], tuple(interface["shape"]), interface["typestr"])
    packed = [math.prod(view.shape[axis + 1 :]) * int(view.typestr[2:]) for axis in range(len(view.shape))]
    strides = interface.get("strides") or packed
    if view.nbytes and any(n > 1 and a != b for n, a, b in zip(view.shape, strides, packed, strict=True)):
        raise LossInputError(f"{name} is not contiguous. Pass a C-contiguous copy.")
    return view


def device_of(view: DeviceView) -> int:
    attribute = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    return int(checked(driver.cuPointerGetAttribute(attribute, view.pointer)))


@cache
def _primary_context(device: int) -> Any:
    checked(driver.cuInit(0))
    return checked(driver.cuDevicePrimaryCtxRetain(checked(driver.cuDeviceGet(device))))


@contextmanager
def on_device(device: int) -> Iterator[None]:
    """Enter the context that torch, CuPy and Numba share."""
    checked(driver.cuCtxPushCurrent(_primary_context(device)))
    try:
        yield
    finally:
        driver.cuCtxPopCurrent()


def order_after(stream: int, producer: int) -> None:
    """Make `stream` wait for the work queued on `producer`, without the host waiting."""
    event = checked(driver.cuEventCreate(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING))
    try:
        checked(driver.cuEventRecord(event, producer))
        checked(driver.cuStreamWaitEvent(stream, event, 0))
    finally:
        driver.cuEventDestroy(event)


def _free(device: int, pointer: int) -> None:
    # The garbage collector may get here while a CUDA graph is being captured, which a strict mode would end.
    relaxed = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    with on_device(device):
        mode = checked(driver.cuThreadExchangeStreamCaptureMode(relaxed))
        driver.cuMemFree(pointer)
        driver.cuThreadExchangeStreamCaptureMode(mode)


class _Block:
    def __init__(self, device: int, nbytes: int) -> None:
        self.nbytes = nbytes
        self.pointer = int(checked(driver.cuMemAlloc(nbytes)))
        self.user: weakref.ref[DeviceArray] | None = None
        weakref.finalize(self, _free, device, self.pointer).atexit = False

    @property
    def idle(self) -> bool:
        return self.user is None or self.user() is None


@dataclass(frozen=True, eq=False)
class DeviceArray:
    """A result on the GPU. `cupy.asarray` and `torch.as_tensor` wrap it without a copy."""

    _view: DeviceView
    _stream: int
    _block: _Block

    def data_ptr(self) -> int:
        return self._view.pointer

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        pointer, shape, typestr = self._view
        return {
            "version": 3,
            "data": (pointer, False),
            "shape": shape,
            "typestr": typestr,
            "strides": None,
            "stream": self._stream,
        }


class Workspace:
    """Memory for one stream. A block is used again once nothing refers to the array that it held."""

    def __init__(self, device: int, stream: int) -> None:
        self._device, self._stream = device, stream
        self._blocks: dict[str, list[_Block]] = {}

    def take(self, purpose: str, shape: tuple[int, ...], typestr: str) -> DeviceArray:
        nbytes = DeviceView(0, shape, typestr).nbytes
        blocks = self._blocks.setdefault(purpose, [])
        block = next((block for block in blocks if block.idle and block.nbytes >= nbytes), None)
        if block is None:
            blocks[:] = [block for block in blocks if not block.idle]
            block = _Block(self._device, nbytes)
            blocks.append(block)
        array = DeviceArray(DeviceView(block.pointer, shape, typestr), self._stream, block)
        block.user = weakref.ref(array)
        return array
