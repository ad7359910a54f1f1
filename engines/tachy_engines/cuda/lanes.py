"""Each buffer set's way through an encoder."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import pycuda.driver as pycuda

from tachy_engines.cuda.capture import CapturedGraph, capture
from tachy_engines.cuda.gpu import Gpu
from tachy_engines.cuda.staging import Fields, Staging


class Lanes:
    """A lane has its own inputs and output, so that one uploads and one decodes while a third encodes.

    A captured graph has fixed addresses. One for each shape serves every lane, between two copies on the
    device: those take microseconds, and each further capture lengthens the start.
    """

    def __init__(
        self, gpu: Gpu, fields: Fields, outputs: Sequence[int], most_output_bytes: int, stream: Any
    ) -> None:
        self.inputs = [Staging(gpu, fields) for _ in outputs]
        self._gpu, self._outputs, self._stream = gpu, outputs, stream
        first = self.inputs[0]
        self._input, self._output = gpu.allocate(first.nbytes), gpu.allocate(most_output_bytes)
        self.addresses = {name: self._input + offset for name, offset in first.offsets.items()}
        """What the engine is bound to."""
        self.addresses["encoded"] = self._output
        self._shapes: dict[Hashable, tuple[Callable[[], None], int]] = {}
        self._graphs: dict[Hashable, CapturedGraph] = {}
        gpu.resources.callback(self._shapes.clear)  # They point back at their encoder, which holds kernels.

    def add(self, shape: Hashable, enqueue: Callable[[], None], output_bytes: int) -> None:
        self._shapes[shape] = enqueue, output_bytes

    def capture_all(self, done: Callable[[], None]) -> None:
        for shape in self._shapes:
            self.capture(shape)
            done()

    def capture(self, shape: Hashable) -> CapturedGraph:
        if shape not in self._graphs:
            enqueue, _ = self._shapes[shape]
            enqueue()  # The first run of a shape loads its kernels, and so cannot be captured.
            self._stream.synchronize()
            self._graphs[shape] = capture(self._gpu, self._stream, enqueue)
        return self._graphs[shape]

    def launch(self, lane: int, shape: Hashable) -> None:
        """Encode what was last uploaded to `lane`."""
        inputs, (_, output_bytes) = self.inputs[lane], self._shapes[shape]
        pycuda.memcpy_dtod_async(self._input, inputs.device, inputs.uploaded_bytes, self._stream)
        self.capture(shape).launch()
        pycuda.memcpy_dtod_async(self._outputs[lane], self._output, output_bytes, self._stream)
