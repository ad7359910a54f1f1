"""The encoder over live chunks on the GPU, with every slot's caches."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tachy_engines.backend import Chunks
from tachy_engines.cuda.buckets import row_counts
from tachy_engines.cuda.capture import capture
from tachy_engines.cuda.clip_encoder import Lane
from tachy_engines.cuda.engine import Engine, Shapes
from tachy_engines.cuda.gpu import Gpu
from tachy_engines.cuda.plans import MAX_LIVE_ROWS, Plans
from tachy_engines.cuda.staging import Fields, Staging
from tachy_engines.live_layout import Indices, LiveLayout

_IDLE_ROW = {
    "lengths": 0,
    "history": 0,
    "prompts": 0,
    "slot_reads": 0,
    "ring_reads": 0,
    "slot_writes": -1,
    "ring_writes": -1,
}


class LiveEncoder:
    def __init__(self, gpu: Gpu, plans: Plans, layout: LiveLayout) -> None:
        self._gpu = gpu
        self.layout = layout
        self.engine = Engine(gpu, plans, plans.live_encoder(layout))
        self.row_counts = row_counts(min(layout.slots, MAX_LIVE_ROWS))
        self._store = gpu.kernels("store_rows.cu", {}).get_function("store_rows").prepare("PPP")
        self._tables = layout.tables(plans.dtype)
        self._addresses: dict[str, int] = {}
        self._directory = Staging(gpu, {"tables": (np.int64, (len(self._tables), 4))})
        for entry, table in zip(self._directory.host["tables"], self._tables, strict=True):
            row_bytes = table.width * table.dtype.itemsize
            rows = self._addresses[table.name] = gpu.allocate(table.rows * row_bytes)
            new_rows = self._addresses[f"new_{table.name}"] = gpu.allocate(self.row_counts[-1] * row_bytes)
            entry[:] = rows, new_rows, row_bytes // 4, table.ring

    def scratch_bytes(self) -> int:
        return max(self.engine.scratch_bytes(self._shapes(rows)) for rows in self.row_counts)

    def prepare(self, outputs: Sequence[int], scratch: int, stream: Any, done: Callable[[], None]) -> None:
        """Make a lane that ends at each of `outputs`, and capture every row count on it."""
        self._directory.upload(self._directory.host["tables"].nbytes, stream)
        shapes = self._shapes(self.row_counts[-1])
        fields: Fields = {
            **{name: (np.int32, shapes[name]) for name in _IDLE_ROW},
            "samples": (np.float32, shapes["samples"]),
        }
        self.lanes = [Lane(Staging(self._gpu, fields), {}) for _ in outputs]
        for rows in self.row_counts:
            for lane, output in zip(self.lanes, outputs, strict=True):
                addresses = {**self._addresses, **lane.inputs.addresses, "encoded": output}
                self.engine.bind(self._shapes(rows), addresses, scratch)
                if lane is self.lanes[0]:
                    self.engine.enqueue(stream)
                    stream.synchronize()
                lane.graphs[rows] = capture(self._gpu, stream, partial(self._enqueue, lane, rows, stream))
            done()

    def stage(self, lane: Lane, chunks: Chunks, stream: Any) -> tuple[int, Indices]:
        """Pack and upload. Returns the padded row count, and each real row's frames."""
        count = len(chunks.slots)
        rows = self.row_counts[bisect_left(self.row_counts, count)]
        inputs = self.layout.address(chunks.slots, chunks.numbers, chunks.heard)
        inputs["prompts"] = np.array(chunks.prompts, np.int32)
        host = lane.inputs.host
        for name, idle in _IDLE_ROW.items():
            host[name][:count] = inputs[name]
            host[name][count:rows] = idle
        host["samples"][:count] = chunks.samples
        lane.inputs.upload(chunks.samples.nbytes, stream)
        return rows, inputs["frames"]

    def _enqueue(self, lane: Lane, rows: int, stream: Any) -> None:
        self.engine.enqueue(stream)
        writes = lane.inputs.addresses["slot_writes"], lane.inputs.addresses["ring_writes"]
        self._store.prepared_async_call(
            (rows, len(self._tables)), (128, 1, 1), stream, self._directory.device, *writes
        )

    def _shapes(self, rows: int) -> Shapes:
        return {
            **dict.fromkeys(_IDLE_ROW, (rows,)),
            **{table.name: (table.rows, table.width) for table in self._tables},
            "ring_reads": (rows, self.layout.ring_chunks),
            "samples": (rows, self.layout.chunk_samples),
        }
