"""The greedy loop: decoder, joint and advance, repeated on the device."""

import logging
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from tachy_engines.cuda.capture import CapturedGraph, barred_from_loops, capture, capture_loop
from tachy_engines.cuda.decode_buffers import DecodeBuffers
from tachy_engines.cuda.engine import Engine, Shapes
from tachy_engines.cuda.gpu import Gpu
from tachy_engines.cuda.greedy_defines import THREADS, greedy_defines
from tachy_engines.cuda.plans import ANY_ROWS, LONE_ROW, MAX_WINDOW, Plans
from tachy_engines.cuda.runtime import RUNTIME
from tachy_engines.cuda.runtime_choice import portable_asked
from tachy_engines.cuda.staging import Staging
from tachy_engines.cuda.stream_queue import StreamQueue, Work
from tachy_engines.errors import DeviceError
from tachy_engines.graphs.head import logit_width, state_width

log = logging.getLogger("tachy")

LOGITS_PER_STEP = 2_200_000
"""Up to about this many, the joint's time is that of its launch: more frames in a call are free."""
CURSOR_BYTES = 20
GROUP_STEPS = 16
"""Where the device cannot loop by itself, the host looks after this many steps whether any row goes on."""


class DecodeLoop:
    """Batches decode one after another on one stream, so they share everything here on the device."""

    def __init__(self, gpu: Gpu, plans: Plans) -> None:
        self._gpu = gpu
        self._head = plans.checkpoint.config.head
        self._item_bytes = plans.dtype.itemsize
        self.decoder = Engine(gpu, plans, plans.decoder())
        self.joint = Engine(gpu, plans, plans.joint())
        # Its kernels are tiny and in series: each must not wait behind a whole kernel of the encoder.
        self.stream = gpu.stream(urgent=True)
        module = gpu.kernels(["greedy.cu"], greedy_defines(self._head, plans.dtype == np.float16))
        self._begin = module.get_function("begin").prepare("P" * 8 + "i")
        self._advance = module.get_function("advance").prepare("P" * 9 + "QPi")
        self._suspend = module.get_function("suspend").prepare("P" * 5)
        self.in_groups = portable_asked()
        self._going_on, self._group_done = Staging(gpu, {"rows": (np.int32, (1,))}), gpu.event()
        self._queue = StreamQueue()

    def connect(
        self, row_counts: Sequence[int], encoded: int, encoded_frames: int, buffers: DecodeBuffers, slots: int
    ) -> None:
        """Allocate for a loop of each of the ascending `row_counts`."""
        gpu, head, most = self._gpu, self._head, row_counts[-1]
        self._row_counts = row_counts
        self._encoded_frames = encoded_frames
        self._state_bytes = 4 * state_width(head)
        scored = max(rows * self._window(rows) for rows in row_counts)
        sizes = {
            "cursors": most * CURSOR_BYTES,
            "tokens": most * 4,
            "state": most * self._state_bytes,
            "next_state": most * self._state_bytes,
            "prediction": most * head.joint_width * self._item_bytes,
            "frames": scored * 4,
            "logits": scored * logit_width(head) * self._item_bytes,
            "tally": 4,
            "slot_cursors": slots * CURSOR_BYTES,
            "slot_state": slots * self._state_bytes,
        }
        # Tensors of one name are one buffer: the decoder's `prediction` is the joint's.
        self.addresses = {name: gpu.allocate(size) for name, size in sizes.items()}
        self.addresses |= {"encoded": encoded, **buffers.request.addresses, **buffers.reply.addresses}
        self._scratch = gpu.allocate(max(self.decoder.scratch_bytes(), self.joint.scratch_bytes()))
        self._loops: dict[int, CapturedGraph] = {}
        self._groups: dict[int, CapturedGraph] = {}

    def warm_up(self, done: Callable[[], None]) -> None:
        """Capture every loop now, rather than when it is first needed."""
        for rows in self._row_counts:
            self._capture(rows)
            done()

    def enqueue(self, buffers: DecodeBuffers, encoder_done: Any, downloaded: Any, *, live: bool) -> Work:
        """`downloaded` is an event for this batch's own use."""
        return self._queue.add(self._decode(buffers, encoder_done, downloaded, live=live), downloaded)

    def bind(self, rows: int, window: int, addresses: Mapping[str, int]) -> None:
        profile = LONE_ROW if (rows, window) == (1, MAX_WINDOW) else ANY_ROWS
        for engine in (self.decoder, self.joint):
            engine.bind(self._shapes(rows, window), addresses, self._scratch, profile)

    def _capture(self, rows: int) -> None:
        if rows in self._loops or rows in self._groups:
            return
        self.bind(rows, self._window(rows), self.addresses)
        for engine in (self.decoder, self.joint):
            engine.enqueue(self.stream)
        self.stream.synchronize()
        if not self.in_groups:
            try:
                # Looked for first, as such a node would break off the loop's capture halfway.
                if barred := barred_from_loops(self.stream, partial(self._enqueue_steps, rows, 2, None)):
                    raise DeviceError(f"A step holds {' and '.join(sorted(barred))}.")
                self._loops[rows] = capture_loop(
                    self._gpu, self.stream, partial(self._enqueue_steps, rows, 2)
                )
                return
            except DeviceError as error:
                self.in_groups = True
                log.warning(
                    "With %s the GPU cannot run the decoding loop by itself. %s Decoding goes in groups of "
                    "steps, which is slower and gives the same words.",
                    RUNTIME,
                    error,
                )
        self._groups[rows] = capture(
            self._gpu, self.stream, partial(self._enqueue_steps, rows, GROUP_STEPS, None)
        )

    def _decode(
        self, buffers: DecodeBuffers, encoder_done: Any, downloaded: Any, *, live: bool
    ) -> Iterator[Any]:
        rows = self._row_counts[bisect_left(self._row_counts, buffers.rows)]
        self._capture(rows)
        buffers.upload(self.stream)
        pointers = "rows cursors tokens state frames counts slot_cursors slot_state"
        self._launch(self._begin, rows, pointers, self._window(rows))
        self.stream.wait_for_event(encoder_done)
        if rows in self._loops:
            self._loops[rows].launch()
        else:
            yield from self._run_groups(rows)
        if live:
            self._launch(self._suspend, rows, "rows cursors state slot_cursors slot_state")
        buffers.download(self.stream)
        downloaded.record(self.stream)

    def _run_groups(self, rows: int) -> Iterator[Any]:
        """Steps past a row's end change nothing, so the tokens are those of the loop."""
        while True:
            self._groups[rows].launch()
            self._going_on.download(4, self.stream)
            self._group_done.record(self.stream)
            yield self._group_done
            if not self._going_on.host["rows"][0]:
                return

    def _enqueue_steps(self, rows: int, steps: int, condition: int | None) -> None:
        """An even number, as the two buffers of state take turns.

        With no `while` node's condition to clear, a step reports to the host.
        """
        addresses, window = dict(self.addresses), self._window(rows)
        pointers = "rows cursors tokens logits frames counts emissions phrases tally"
        ending = (0, self._going_on.device) if condition is None else (condition, 0)
        for _ in range(steps):
            self.bind(rows, window, addresses)
            self.decoder.enqueue(self.stream)
            self.joint.enqueue(self.stream)
            self._launch(self._advance, rows, pointers, *ending, window)
            addresses["state"], addresses["next_state"] = addresses["next_state"], addresses["state"]

    def _launch(self, kernel: Any, rows: int, pointers: str, *values: int) -> None:
        addresses = [self.addresses[name] for name in pointers.split()]
        kernel.prepared_async_call((rows, 1), (THREADS, 1, 1), self.stream, *addresses, *values)

    def _window(self, rows: int) -> int:
        return max(1, min(MAX_WINDOW, LOGITS_PER_STEP // (rows * logit_width(self._head))))

    def _shapes(self, rows: int, window: int) -> Shapes:
        return {
            "tokens": (rows,),
            "state": (rows, state_width(self._head)),
            "encoded": (self._encoded_frames, self._head.joint_width),
            "frames": (rows, window),
            "prediction": (rows, self._head.joint_width),
        }
