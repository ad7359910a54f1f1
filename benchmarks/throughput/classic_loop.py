"""The usual greedy loop, on tachy's own engines: the host waits at every step, and decides.

It is given every fair advantage: pinned buffers, the argmax on the device, and a predictor that runs only
after a step on which some row emitted.
"""

import numpy as np
import pycuda.driver as pycuda

from tachy_engines.config import HeadConfig
from tachy_engines.cuda.backend import CudaBackend
from tachy_engines.cuda.greedy_defines import THREADS, greedy_defines
from tachy_engines.cuda.nvrtc import KERNELS, compile_kernels
from tachy_engines.cuda.staging import Staging
from tachy_engines.graphs.head import NO_TOKEN, state_width

ARGMAX = """
extern "C" __global__ void argmax(const Logit* logits, int* choices) {
    logits += blockIdx.x * LOGIT_WIDTH;
    const int token = best_token(logits).id;
    choices += 2 * blockIdx.x;
    if (threadIdx.x == 0) choices[0] = token, choices[1] = best_duration(logits);
}
"""


class ClassicLoop:
    def __init__(self, backend: CudaBackend, head: HeadConfig) -> None:
        self._loop, self._head = backend.loop, head
        most = max(shape.rows for shape in backend.shapes)
        self._up = Staging(backend.gpu, {"tokens": (np.int32, (most,)), "frames": (np.int32, (most,))})
        self._down = Staging(backend.gpu, {"choices": (np.int32, (most, 2))})
        source = (KERNELS / "greedy.cu").read_text() + ARGMAX
        cubin = compile_kernels(source, backend.gpu.architecture, greedy_defines(head, half=True))
        self._argmax = pycuda.module_from_buffer(cubin).get_function("argmax").prepare("PP")

    def bind(self, rows: int) -> None:
        """Outside the timer: a new shape compiles kernels."""
        self._loop.bind(rows, 1, self._loop.addresses | self._up.addresses)
        self._rows = rows
        self._up.host["frames"][:] = 0
        self._up.host["tokens"][:] = NO_TOKEN
        self._step(predict=True)

    def decode(self, places: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, int]:
        """Each row's tokens, as columns with NO_TOKEN for the gaps; and the steps of all rows together."""
        head, rows = self._head, len(counts)
        tokens, frames = self._up.host["tokens"][:rows], self._up.host["frames"][:rows]
        choice, jump = self._down.host["choices"][:rows].T
        pycuda.memset_d32_async(self._loop.addresses["state"], 0, rows * state_width(head), self._loop.stream)
        tokens[:] = head.blank
        frame, symbols, emitted, history, steps = np.zeros(rows, int), 0, np.ones(rows, bool), [], 0
        while (active := frame < counts).any():
            frames[:] = places + frame * active
            self._step(predict=emitted.any())
            emitted = active & (choice != head.blank)
            tokens[:] = np.where(emitted, choice, NO_TOKEN)
            history.append(tokens.copy())
            moves = ~emitted | (jump > 0) | (symbols + 1 == head.max_symbols)
            symbols = (symbols + 1) * ~moves
            frame += np.maximum(jump, 1) * moves
            steps += np.count_nonzero(active)
        return np.array(history), steps

    def _step(self, predict: bool) -> None:
        loop, stream, addresses = self._loop, self._loop.stream, self._loop.addresses
        self._up.upload(4 * self._rows, stream)
        if predict:
            loop.decoder.enqueue(stream)
            size = 4 * self._rows * state_width(self._head)
            pycuda.memcpy_dtod_async(addresses["state"], addresses["next_state"], size, stream)
        loop.joint.enqueue(stream)
        self._argmax.prepared_async_call(
            (self._rows, 1), (THREADS, 1, 1), stream, addresses["logits"], self._down.device
        )
        self._down.download(8 * self._rows, stream)
        stream.synchronize()
