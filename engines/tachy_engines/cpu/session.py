"""Graphs as ONNX Runtime sessions."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from tachy_engines import cache
from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.errors import OptionError
from tachy_engines.graphs import graph_key
from tachy_engines.graphs.builder import CPU, Arithmetic, Graph
from tachy_engines.graphs.onnx_file import serialize
from tachy_engines.options import EngineOptions

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

GRAPH_SUFFIX = ".onnx"


def open_session(
    checkpoint: Checkpoint,
    variant: Mapping[str, object],
    build: Callable[[Arithmetic], Graph],
    options: EngineOptions,
    root: Path | None = None,
) -> "InferenceSession":
    """`variant` tells this graph from the checkpoint's others. It is kept in `root`, by default the cache."""
    os.environ.setdefault(
        "ORT_DISABLE_TELEMETRY", "1"
    )  # Its builds report to their maker unless told not to.
    import onnxruntime  # A GPU needs it only to check new plans.

    if options.precision == "fp16":
        raise OptionError("The CPU runs fp32 or int8. Leave out the precision, or use --device cuda.")
    precision, root = options.precision or "fp32", root or cache.cache_root()
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = options.threads or 0
    settings.log_severity_level = 3
    # A pattern is kept for each input shape, and clips come in every length.
    settings.enable_mem_pattern = False
    # Each session has its own threads: idle ones must not spin while another session works.
    settings.add_session_config_entry("session.force_spinning_stop", "1")
    # Packing in parallel starts a little sooner, but holds every weight twice until it is done.
    settings.add_session_config_entry("session.prepack.enable_parallel", "0")

    def write(_: Path) -> list[Path]:
        return _share_graph(build(CPU._replace(eight_bits=precision == "int8")), root / cache.TENSORS)

    key = {**graph_key(checkpoint), "precision": precision, **variant}
    with cache.cache_in_use():
        entry = cache.cached(root / cache.GRAPHS, key, write, checkpoint.name)
        files = cache.listed_files(entry, cache.read_contents(entry))
        graph = next(file for file in files if file.suffix == GRAPH_SUFFIX)
        return onnxruntime.InferenceSession(str(graph), settings, ["CPUExecutionProvider"])


def _share_graph(graph: Graph, folder: Path) -> list[Path]:
    """A file for each large constant. The graph goes there too, as it may only name files in its folder."""
    files: list[Path] = []

    def keep(data: memoryview) -> tuple[str, int]:
        files.append(file := cache.share(folder, data, cache.TENSOR_SUFFIX))
        return file.name, 0

    return [cache.share(folder, serialize(graph.definition, keep), GRAPH_SUFFIX), *files]
