"""The encoder over live chunks, on the CPU."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tachy_engines.backend import Chunks
from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.cpu.session import open_session
from tachy_engines.graphs.conformer_live import live_encoder_graph
from tachy_engines.live_layout import LiveLayout, Table
from tachy_engines.options import EngineOptions


class CpuLiveEncoder:
    def __init__(
        self, checkpoint: Checkpoint, layout: LiveLayout, options: EngineOptions, root: Path | None = None
    ) -> None:
        self._layout = layout
        self._session = open_session(
            checkpoint,
            {"graph": "live encoder"},
            lambda arithmetic: live_encoder_graph(checkpoint, arithmetic, layout),
            options,
            root,
        )
        self._inputs = [argument.name for argument in self._session.get_inputs()]
        self._tables = layout.tables(np.float32)
        self._caches = {
            t.name: np.zeros((layout.slots, t.ring, t.groups, t.piece), t.dtype) for t in self._tables
        }

    def encode(self, chunks: Chunks) -> list[NDArray[np.float32]]:
        place = self._layout.place(chunks.numbers, chunks.heard)
        inputs = {"samples": chunks.samples, "prompts": np.array(chunks.prompts, np.int32), **place}
        inputs |= {table.name: self._read(table, chunks) for table in self._tables}
        encoded, *updates = self._session.run(
            ["encoded", *(f"new_{table.name}" for table in self._tables)],
            {name: inputs[name] for name in self._inputs},
        )
        for table, new in zip(self._tables, updates, strict=True):
            self._caches[table.name][chunks.slots, chunks.numbers % table.ring] = new[:, :, 0]
        return [row[:count] for row, count in zip(encoded, place["frames"], strict=True)]

    def _read(self, table: Table, chunks: Chunks) -> NDArray[np.float32]:
        numbers = chunks.numbers[:, None] + np.arange(-table.ring, 1)
        rows = self._caches[table.name][chunks.slots[:, None], numbers % table.ring]
        rows[(numbers < 0) | (numbers == chunks.numbers[:, None])] = 0
        return np.ascontiguousarray(rows.transpose(0, 2, 1, 3))
