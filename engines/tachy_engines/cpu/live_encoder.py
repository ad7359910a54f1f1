"""The encoder over live chunks, on the CPU."""

import numpy as np
from numpy.typing import NDArray

from tachy_engines.backend import Chunks
from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.cpu.session import open_session
from tachy_engines.graphs.builder import FP32
from tachy_engines.graphs.conformer_live import live_encoder_graph
from tachy_engines.live_layout import LiveLayout
from tachy_engines.options import EngineOptions


class CpuLiveEncoder:
    def __init__(self, checkpoint: Checkpoint, layout: LiveLayout, options: EngineOptions) -> None:
        self._layout = layout
        self._session = open_session(
            checkpoint,
            {"graph": "live encoder"},
            lambda: live_encoder_graph(checkpoint, FP32, layout),
            options,
        )
        self._inputs = [argument.name for argument in self._session.get_inputs()]
        self._tables = layout.tables(np.float32)
        self._caches = {
            table.name: np.zeros((table.rows, table.width), table.dtype) for table in self._tables
        }

    def encode(self, chunks: Chunks) -> list[NDArray[np.float32]]:
        addresses = self._layout.address(chunks.slots, chunks.numbers, chunks.heard)
        inputs = {
            "samples": chunks.samples,
            "prompts": np.array(chunks.prompts, np.int32),
            **addresses,
            **self._caches,
        }
        encoded, *updates = self._session.run(
            ["encoded", *(f"new_{table.name}" for table in self._tables)],
            {name: inputs[name] for name in self._inputs},
        )
        for table, rows in zip(self._tables, updates, strict=True):
            self._caches[table.name][addresses["ring_writes" if table.ring else "slot_writes"]] = rows
        return [row[:count] for row, count in zip(encoded, addresses["frames"], strict=True)]
