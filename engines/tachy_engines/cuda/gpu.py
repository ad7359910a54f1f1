"""One GPU, as the thread that owns it sees it."""

import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

import numpy as np
import pycuda.driver as pycuda
from cuda.bindings import driver
from numpy.typing import DTypeLike, NDArray

from tachy_engines.cuda.kernel_cache import own_kernels
from tachy_engines.errors import DeviceError

# pycuda keeps a stack of contexts for each thread. With one handle a card, users may leave in any order.
_THREAD = threading.local()


def checked(result: tuple[Any, ...]) -> Any:
    """The value, if any, of a call to `cuda.bindings.driver`."""
    if result[0] != driver.CUresult.CUDA_SUCCESS:
        raise DeviceError(f"CUDA reported {result[0].name}.")
    return result[1] if len(result) > 1 else None


class Gpu:
    """Everything made through it lives until `close`, which lets go of it in reverse order."""

    def __init__(self, index: int) -> None:
        try:
            pycuda.init()
            device = pycuda.Device(index)
            # TensorRT works in the primary context, so everything else has to.
            contexts = vars(_THREAD).setdefault("contexts", {})
            context = contexts[index] = contexts.get(index) or device.retain_primary_context()
            context.push()
        except pycuda.Error as error:
            raise DeviceError(
                f"cuda:{index} cannot be opened ({error}). Check it with nvidia-smi."
            ) from error
        self.resources = ExitStack()
        self.resources.callback(context.pop)
        self.name: str = device.name()
        major, minor = device.compute_capability()
        self.architecture = 10 * major + minor
        self._streams: list[Any] = []
        self._handles: list[Any] = []
        self.resources.callback(self._handles.clear)

    def free_bytes(self) -> int:
        return pycuda.mem_get_info()[0]

    def allocate(self, size: int) -> int:
        """The address of zeroed device memory."""
        size = max(size, 256)
        try:
            memory = pycuda.mem_alloc(size)
        except pycuda.MemoryError as error:
            raise DeviceError(
                f"The GPU has no room for {size / 1e9:.1f} GB more. Free some of its memory, or lower "
                "--memory-gb, --max-clip-seconds or --max-streams."
            ) from error
        self.resources.callback(memory.free)
        pycuda.memset_d8(memory, 0, size)
        # The fill runs on the default stream, which ours do not wait for.
        checked(driver.cuStreamSynchronize(0))
        return int(memory)

    def pin(self, size: int) -> NDArray[np.uint8]:
        memory = pycuda.pagelocked_zeros(size, np.uint8)
        self.resources.callback(memory.base.free)
        return memory

    def read(self, address: int, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """A copy that waits; for checks, not for serving."""
        array = np.empty(shape, dtype)
        pycuda.memcpy_dtoh(array, address)
        return array

    def stream(self, *, urgent: bool = False) -> Any:
        stream = pycuda.Stream(int(driver.CUstream_flags.CU_STREAM_NON_BLOCKING))
        if urgent:
            value = driver.CUstreamAttrValue()
            value.priority = driver.cuCtxGetStreamPriorityRange()[2]
            attribute = driver.CUstreamAttrID.CU_LAUNCH_ATTRIBUTE_PRIORITY
            checked(driver.cuStreamSetAttribute(stream.handle, attribute, value))
        self._streams.append(stream)
        return stream

    def event(self) -> Any:
        self._handles.append(pycuda.Event())
        return self._handles[-1]

    def kernels(self, files: Sequence[str], defines: Mapping[str, object]) -> Any:
        self._handles.append(pycuda.module_from_buffer(own_kernels(files, self.architecture, defines)))
        return self._handles[-1]

    def on_threads(self, tasks: Sequence[Callable[[], object]]) -> None:
        """All at once. They may call TensorRT and `cuda.bindings`, but not pycuda."""
        context = checked(driver.cuCtxGetCurrent())
        with ThreadPoolExecutor(len(tasks), "tachy-compile", driver.cuCtxSetCurrent, (context,)) as pool:
            for task in [*map(pool.submit, tasks)]:
                task.result()

    def close(self) -> None:
        with self.resources:
            while self._streams:
                self._streams.pop().synchronize()
