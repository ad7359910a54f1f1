"""The cache-aware FastConformer encoder over one chunk of each of many streams."""

import numpy as np

from tachy_engines.checkpoints.checkpoint import Checkpoint, Weights
from tachy_engines.graphs.builder import Arithmetic, Graph, Value
from tachy_engines.graphs.conformer import apply_prompt, conformer_layers
from tachy_engines.graphs.conformer_rows import RowContext
from tachy_engines.graphs.layers import linear, valid_mask
from tachy_engines.graphs.mel import log_mel
from tachy_engines.graphs.subsampling import subsample
from tachy_engines.live_layout import LOOKBACK_FRAMES, LiveLayout


def live_encoder_graph(checkpoint: Checkpoint, arithmetic: Arithmetic, layout: LiveLayout) -> Graph:
    """Equals the whole-clip encoder on the same frames.

    It takes its rows of each of the layout's tables, and outputs `new_<table>` for the back end to store.
    `LiveLayout.place` describes the other inputs.
    """
    config, weights = layout.config, checkpoint.weights
    graph = Graph("live encoder", arithmetic)
    samples = graph.input("samples", np.float32, ["rows", layout.chunk_samples])
    lengths = graph.input("lengths", np.int32, ["rows"])
    history = graph.input("history", np.int32, ["rows"])
    caches = _Caches(graph, layout)

    # Positions count from LOOKBACK_FRAMES before the chunk, so none is negative.
    window = (
        caches.extend("audio", samples).reshape(0, -1).slice(1, -layout.tail_samples - layout.chunk_samples)
    )
    heard = valid_mask(lengths - (layout.window_start + 1), window.size(1) - 1)
    emphasised = (window.slice(1, 1) - window.slice(1, 0, -1) * config.mel.preemphasis).keep(heard)
    features = log_mel(emphasised, graph.sizes([layout.mel_frames]), config.mel, weights)

    ends = [lengths / config.mel.hop]
    for _ in range(config.subsampling_stages):
        ends.append(ends[-1] / 2 + 1)
    missing = (history * -1 + LOOKBACK_FRAMES).op("Max", 0)

    def real_frames(stage: int, size: Value) -> Value:
        # Each stage drops two frames of lookback and halves the rest, so its first is always at 2.
        index = graph.count(size).unsqueeze(0) + LOOKBACK_FRAMES
        start = missing * (1 << (config.subsampling_stages - stage))
        return (index >= start.unsqueeze(1)) & (index < ends[stage].unsqueeze(1))

    features = features.keep(real_frames(0, features.size(1)).unsqueeze(2))
    x = subsample(features, config, weights, (0, 0), real_frames)
    context = _LiveContext(caches, layout, weights, history, ends[-1] - LOOKBACK_FRAMES)
    x = conformer_layers(x, config, weights, context)[-1]
    if config.prompt_count:
        x = apply_prompt(x, graph.input("prompts", np.int32, ["rows"]).unsqueeze(1), config, weights)
    shape: list[int | str] = ["rows", layout.chunk_frames, checkpoint.config.head.joint_width]
    graph.output("encoded", linear(x, weights, "joint.enc"), shape)
    return graph


class _Caches:
    def __init__(self, graph: Graph, layout: LiveLayout) -> None:
        self._graph = graph
        self._tables = {table.name: table for table in layout.tables(graph.dtype)}

    def extend(self, name: str, new: Value) -> Value:
        """[rows, groups, all pieces]: the cached chunks, then the new one, which is also output."""
        table = self._tables[name]
        new = new.reshape(0, table.groups, 1, table.piece)
        self._graph.output(f"new_{name}", new, ["rows", table.groups, 1, table.piece])
        cached = self._graph.input(name, table.dtype, ["rows", *table.read_shape])
        # Added into the empty place: TensorRT's kernel for that is much faster than for a concatenation.
        place = np.arange(table.ring + 1)[:, None] == table.ring
        return (cached + new * place).reshape(0, 0, (table.ring + 1) * table.piece)


class _LiveContext(RowContext):
    def __init__(
        self, caches: _Caches, layout: LiveLayout, weights: Weights, history: Value, counts: Value
    ) -> None:
        super().__init__(layout.config, weights)
        self._caches = caches
        self._chunk_frames = layout.chunk_frames
        cached_frames = layout.ring_chunks * layout.chunk_frames
        self.longest_distance = cached_frames + layout.chunk_frames
        index = history.graph.constant(np.arange(-cached_frames, layout.chunk_frames)[None], np.int32)
        self.visible = ((index >= history.unsqueeze(1) * -1) & (index < counts.unsqueeze(1))).unsqueeze(1, 2)

    def keys_and_values(self, layer: int, keys: Value, values: Value) -> tuple[Value, Value]:
        shape = 0, 0, self.longest_distance, self.config.width // self.config.heads
        keys, values = (
            self._caches.extend(f"keys_{layer}", keys),
            self._caches.extend(f"values_{layer}", values),
        )
        return keys.reshape(*shape), values.reshape(*shape)

    def convolution_input(self, layer: int, x: Value) -> tuple[Value, tuple[int, int]]:
        frames = self.config.conv_context[0] + self._chunk_frames
        x = self._caches.extend(f"convolution_{layer}", x).slice(2, -frames * self.config.width)
        return x.reshape(0, frames, self.config.width), (0, 0)
