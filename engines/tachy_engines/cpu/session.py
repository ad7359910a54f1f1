"""Graphs as ONNX Runtime sessions."""

from collections.abc import Callable, Mapping
from pathlib import Path

import onnxruntime

from tachy_engines.cache import cache_root, cached
from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.errors import OptionError
from tachy_engines.graphs import graph_key
from tachy_engines.graphs.builder import Graph
from tachy_engines.options import EngineOptions


def open_session(
    checkpoint: Checkpoint,
    variant: Mapping[str, object],
    build: Callable[[], Graph],
    options: EngineOptions,
    root: Path | None = None,
) -> onnxruntime.InferenceSession:
    """`variant` tells this graph from the checkpoint's others. It is kept in `root`, by default the cache."""
    if options.precision == "fp16":
        raise OptionError("The CPU runs fp32 only. Leave out the precision, or use --device cuda.")
    key = {**graph_key(checkpoint), **variant}
    folder = cached(root or cache_root() / "graphs", key, lambda folder: build().save(folder / "graph.onnx"))
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = options.threads or 0
    settings.log_severity_level = 3
    # A pattern is kept for each input shape, and clips come in every length.
    settings.enable_mem_pattern = False
    # Each session has its own threads: idle ones must not spin while another session works.
    settings.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(str(folder / "graph.onnx"), settings, ["CPUExecutionProvider"])
