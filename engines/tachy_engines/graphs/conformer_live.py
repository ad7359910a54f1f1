"""The cache-aware FastConformer encoder over one chunk of each of many streams."""

import numpy as np

from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.graphs.builder import Arithmetic, Graph, Value, concat
from tachy_engines.graphs.conformer import apply_prompt, conformer_layers
from tachy_engines.graphs.layers import linear, valid_mask
from tachy_engines.graphs.mel import log_mel
from tachy_engines.graphs.subsampling import subsample
from tachy_engines.live_layout import LOOKBACK_FRAMES, LiveLayout


def live_encoder_graph(checkpoint: Checkpoint, arithmetic: Arithmetic, layout: LiveLayout) -> Graph:
    """Equals the whole-clip encoder on the same frames.

    It reads each of the layout's tables in place, and outputs `new_<table>`: the rows for the back end to
    store. `LiveLayout.address` describes the other inputs.
    """
    config, weights = layout.config, checkpoint.weights
    graph = Graph("live encoder", arithmetic)
    samples = graph.input("samples", np.float32, ["rows", layout.chunk_samples])
    lengths = graph.input("lengths", np.int32, ["rows"])
    history = graph.input("history", np.int32, ["rows"])
    caches = _Caches(graph, layout)

    # Positions count from LOOKBACK_FRAMES before the chunk, so none is negative.
    window = concat([caches.read("tail"), samples], 1)
    caches.write("tail", window.slice(1, layout.chunk_samples))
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
    context = _LiveContext(caches, layout, history, ends[-1] - LOOKBACK_FRAMES)
    x = conformer_layers(x, config, weights, context)
    if config.prompt_count:
        x = apply_prompt(x, graph.input("prompts", np.int32, ["rows"]), config, weights)
    shape: list[int | str] = ["rows", layout.chunk_frames, checkpoint.config.head.joint_width]
    graph.output("encoded", linear(x, weights, "joint.enc"), shape)
    return graph


class _Caches:
    def __init__(self, graph: Graph, layout: LiveLayout) -> None:
        self._graph = graph
        self._tables = {table.name: table for table in layout.tables(graph.dtype)}
        self._slot_reads = graph.input("slot_reads", np.int32, ["rows"])

    def table(self, name: str) -> Value:
        table = self._tables[name]
        return self._graph.input(name, table.dtype, ["ring_rows" if table.ring else "slot_rows", table.width])

    def read(self, name: str) -> Value:
        return self.table(name).take(self._slot_reads)

    def write(self, name: str, value: Value) -> None:
        width = self._tables[name].width
        self._graph.output(f"new_{name}", value.reshape(0, width), ["rows", width])


class _LiveContext:
    def __init__(self, caches: _Caches, layout: LiveLayout, history: Value, counts: Value) -> None:
        self._caches = caches
        self._width = layout.config.width
        self._chunk_frames = layout.chunk_frames
        self._cached_frames = layout.ring_chunks * layout.chunk_frames
        self._conv_frames = layout.config.conv_context[0]
        self.longest_distance = self._cached_frames + layout.chunk_frames
        graph, self._heads = history.graph, layout.config.heads
        ring_reads = graph.input("ring_reads", np.int32, ["rows", layout.ring_chunks]).pad([0, 0], [0, 1])
        self._pieces = ring_reads.unsqueeze(1) * self._heads + np.arange(self._heads)[:, None]
        self._is_cached = graph.constant(
            np.arange(layout.ring_chunks + 1)[:, None] < layout.ring_chunks, np.bool_
        )
        index = history.graph.constant(np.arange(-self._cached_frames, layout.chunk_frames)[None], np.int32)
        self.visible = ((index >= history.unsqueeze(1) * -1) & (index < counts.unsqueeze(1))).unsqueeze(1, 2)

    def rows(self, x: Value, width: int) -> Value:
        return x

    def flat(self, x: Value) -> Value:
        return x

    def keys_and_values(self, layer: int, keys: Value, values: Value) -> tuple[Value, Value]:
        return self._extend(f"keys_{layer}", keys), self._extend(f"values_{layer}", values)

    def convolution_input(self, layer: int, x: Value) -> tuple[Value, tuple[int, int]]:
        name = f"convolution_{layer}"
        x = concat([self._caches.read(name).reshape(0, self._conv_frames, self._width), x], 1)
        self._caches.write(name, x.slice(1, self._chunk_frames))
        return x, (0, 0)

    def _extend(self, name: str, new: Value) -> Value:
        """A row of the table holds a chunk head by head, so one gather gives the order that attention reads."""
        self._caches.write(name, new)
        head_width = self._width // self._heads
        pieces = self._caches.table(name).reshape(-1, self._chunk_frames * head_width).take(self._pieces)
        pieces = pieces.keep(self._is_cached, new.reshape(0, 0, 1, self._chunk_frames * head_width))
        return pieces.reshape(0, 0, self.longest_distance, head_width)
