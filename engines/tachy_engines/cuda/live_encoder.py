"""The encoder over live chunks on the GPU, with every slot's caches."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tachy_engines.backend import Chunks
from tachy_engines.cuda.buckets import row_counts
from tachy_engines.cuda.engine import Engine, Shapes
from tachy_engines.cuda.gpu import Gpu
from tachy_engines.cuda.lanes import Lanes
from tachy_engines.cuda.plans import Plans
from tachy_engines.cuda.sizing import MAX_LIVE_ROWS
from tachy_engines.cuda.staging import Fields, Staging
from tachy_engines.live_layout import Indices, LiveLayout

_IDLE_ROW = {"lengths": 0, "history": 0, "prompts": 0, "slots": -1, "numbers": 0}
THREADS = 256


class LiveEncoder:
    """A step loads its streams' caches, runs the engine and stores the new chunk, as one CUDA graph."""

    def __init__(self, gpu: Gpu, plans: Plans, layout: LiveLayout) -> None:
        self._gpu = gpu
        self.layout = layout
        width = plans.checkpoint.config.head.joint_width
        self._row_bytes = layout.chunk_frames * width * plans.dtype.itemsize
        self.engine = Engine(gpu, plans, plans.live_encoder(layout))
        # TensorRT-RTX's kernels for a single frame are three times slower than those for eight.
        self.row_counts = row_counts(min(max(layout.slots, 2), MAX_LIVE_ROWS))[1:]
        module = gpu.kernels(["slot_caches.cu"], {})
        self._load, self._store = (module.get_function(name).prepare("PPP") for name in ("load", "store"))
        self._tables = layout.tables(plans.dtype)
        self._addresses: dict[str, int] = {}
        self._directory = Staging(gpu, {"tables": (np.int64, (len(self._tables), 6))})
        for entry, table in zip(self._directory.host["tables"], self._tables, strict=True):
            batch_bytes = self.row_counts[-1] * table.chunk_bytes
            cache = gpu.allocate(layout.slots * table.ring * table.chunk_bytes)
            read = self._addresses[table.name] = gpu.allocate((table.ring + 1) * batch_bytes)
            new = self._addresses[f"new_{table.name}"] = gpu.allocate(batch_bytes)
            entry[:] = cache, read, new, table.ring, table.groups, table.chunk_bytes // table.groups

    def scratch_bytes(self) -> int:
        return self.engine.scratch_bytes()

    def prepare(self, outputs: Sequence[int], scratch: int, stream: Any, done: Callable[[], None]) -> None:
        """Make a lane that ends at each of `outputs`, and capture every row count."""
        self._directory.upload(self._directory.host["tables"].nbytes, stream)
        shapes = self._shapes(self.row_counts[-1])
        fields: Fields = {
            **{name: (np.int32, shapes[name]) for name in _IDLE_ROW},
            "samples": (np.float32, shapes["samples"]),
        }
        self.lanes = Lanes(self._gpu, fields, outputs, self.row_counts[-1] * self._row_bytes, stream)
        for rows in self.row_counts:
            self.engine.bind(self._shapes(rows), self._addresses | self.lanes.addresses, scratch)
            self.lanes.add(rows, partial(self._enqueue, rows, stream), rows * self._row_bytes)
            self.lanes.capture(rows)
            done()

    def stage(self, lane: int, chunks: Chunks, stream: Any) -> tuple[int, Indices]:
        """Pack and upload. Returns the padded row count, and each real row's frames."""
        count = len(chunks.slots)
        rows = self.row_counts[bisect_left(self.row_counts, count)]
        place = self.layout.place(chunks.numbers, chunks.heard)
        inputs = {"slots": chunks.slots, "numbers": chunks.numbers, "prompts": chunks.prompts, **place}
        staging = self.lanes.inputs[lane]
        host = staging.host
        for name, idle in _IDLE_ROW.items():
            host[name][:count] = inputs[name]
            host[name][count:rows] = idle
        host["samples"][:count] = chunks.samples
        staging.upload(chunks.samples.nbytes, stream)
        return rows, place["frames"]

    def _enqueue(self, rows: int, stream: Any) -> None:
        launch = (rows, len(self._tables)), (THREADS, 1, 1), stream, self._directory.device
        streams = self.lanes.addresses["slots"], self.lanes.addresses["numbers"]
        self._load.prepared_async_call(*launch, *streams)
        self.engine.enqueue(stream)
        self._store.prepared_async_call(*launch, *streams)

    def _shapes(self, rows: int) -> Shapes:
        return {
            **dict.fromkeys(_IDLE_ROW, (rows,)),
            **{table.name: (rows, *table.read_shape) for table in self._tables},
            "samples": (rows, self.layout.chunk_samples),
        }
