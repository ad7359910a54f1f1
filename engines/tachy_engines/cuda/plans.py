"""Building TensorRT plans, and keeping them."""

import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tachy_engines.batch_shapes import MAX_ROWS
from tachy_engines.cache import cache_root, cached, entry_path, is_whole
from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.config import SAMPLE_RATE
from tachy_engines.cuda.runtime import IS_RTX, LOGGER, RUNTIME, trt
from tachy_engines.errors import DeviceError
from tachy_engines.graphs import graph_key
from tachy_engines.graphs.builder import Arithmetic, Graph
from tachy_engines.graphs.conformer_live import live_encoder_graph
from tachy_engines.graphs.encoder import encoder_graph, largest_tensor_bytes
from tachy_engines.graphs.head import decoder_graph, joint_graph
from tachy_engines.live_layout import LiveLayout
from tachy_engines.options import Precision
from tachy_engines.plan_folder import PLANS
from tachy_engines.progress import progress

PLAN = "engine.plan"
MAX_LIVE_ROWS = 512
MAX_TENSOR_BYTES = 2**32 - 2**20
"""A tensor that might be larger is allocated by TensorRT-RTX at every run, outside the memory given."""
MAX_WINDOW = 8
MAX_ENCODED_FRAMES = 1 << 19
DTYPES: dict[str, np.dtype[Any]] = {"fp16": np.dtype(np.float16), "fp32": np.dtype(np.float32)}

Ranges = Mapping[str, tuple[int, int, int]]
"""The least, the usual and the greatest size of each of a graph's named dimensions."""


@dataclass(frozen=True)
class PlanRecipe:
    name: str
    graph: Callable[[], Graph]
    ranges: Ranges


class Plans:
    """The plans of one model, for one precision and one kind of GPU."""

    def __init__(
        self, checkpoint: Checkpoint, precision: Precision, gpu: str, root: Path | None = None
    ) -> None:
        """Plans are built in `root`, by default the cache. Those in the model's own folder come first."""
        self.checkpoint = checkpoint
        self.precision = precision
        self.dtype = DTYPES[precision]
        # TensorRT-RTX uses TF32 whatever the builder's flag says.
        self._arithmetic = Arithmetic(self.dtype, split_products=IS_RTX)
        self._key = {**graph_key(checkpoint), "precision": precision, "runtime": RUNTIME, "gpu": gpu}
        self._root = root or cache_root() / PLANS
        self._shipped = checkpoint.folder / PLANS if checkpoint.folder and not root else None

    def most_rows(self, longest: int) -> int:
        fitting = MAX_TENSOR_BYTES // largest_tensor_bytes(
            self.checkpoint.config, longest, self.dtype.itemsize
        )
        return max(1, min(MAX_ROWS, fitting))

    def encoder(self, longest: int, *, frozen: bool = False) -> PlanRecipe:
        rows = self.most_rows(longest)
        shortest = 2 * self.checkpoint.config.encoder.frame_samples
        return PlanRecipe(
            "frozen encoder" if frozen else "encoder",
            lambda: encoder_graph(self.checkpoint, self._arithmetic, longest, frozen=frozen),
            {"rows": (1, min(rows, 32), rows), "samples": (shortest, min(longest, 8 * SAMPLE_RATE), longest)},
        )

    def live_encoder(self, layout: LiveLayout) -> PlanRecipe:
        sizes = {"ring_rows" if t.ring else "slot_rows": (t.rows,) * 3 for t in layout.tables(self.dtype)}
        return PlanRecipe(
            "live encoder",
            lambda: live_encoder_graph(self.checkpoint, self._arithmetic, layout),
            {"rows": (1, 128, MAX_LIVE_ROWS), **sizes},
        )

    def decoder(self) -> PlanRecipe:
        ranges = {"rows": (1, 64, MAX_LIVE_ROWS)}
        return PlanRecipe("decoder", lambda: decoder_graph(self.checkpoint, self._arithmetic), ranges)

    def joint(self) -> PlanRecipe:
        ranges = {
            "rows": (1, 64, MAX_LIVE_ROWS),
            "window": (1, 4, MAX_WINDOW),
            "encoded_frames": (1, 1 << 15, MAX_ENCODED_FRAMES),
        }
        return PlanRecipe("joint", lambda: joint_graph(self.checkpoint, self._arithmetic), ranges)

    def fetch(self, recipe: PlanRecipe) -> Path:
        """The plan's file, built now if there is none or it is stale or damaged."""
        key = self._key_of(recipe)
        if self._shipped and is_whole(entry := entry_path(self._shipped, key), key):
            return entry / PLAN

        def build(folder: Path) -> None:
            with progress(f"Building the {recipe.name} in {self.precision} with {RUNTIME}, once"):
                build_plan(recipe, folder / PLAN)

        return cached(self._root, key, build) / PLAN

    def kernel_file(self, recipe: PlanRecipe) -> Path:
        """Compiled kernels depend on a model's shape, and not on its weights."""
        return entry_path(cache_root() / "kernels", {**self._key_of(recipe), "weights": None})

    def work_folder(self) -> Path:
        """For large temporary files, which the system's own temporary folder may keep in memory."""
        self._root.mkdir(parents=True, exist_ok=True)
        return self._root

    def _key_of(self, recipe: PlanRecipe) -> dict[str, object]:
        return {**self._key, "engine": recipe.name, "ranges": recipe.ranges}


def build_plan(recipe: PlanRecipe, path: Path) -> None:
    builder = trt.Builder(LOGGER)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, LOGGER)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        graph = recipe.graph()
        graph.save(Path(folder) / "graph.onnx")
        input_shapes = graph.input_shapes
        del graph  # The parser makes its own copy of the weights.
        if not parser.parse_from_file(str(Path(folder) / "graph.onnx")):
            raise DeviceError(f"{RUNTIME} cannot read the {recipe.name}: {parser.get_error(0)}")

        profile = builder.create_optimization_profile()
        for name, shape in input_shapes.items():
            ranges = [recipe.ranges[size] if isinstance(size, str) else (size,) * 3 for size in shape]
            profile.set_shape(name, *zip(*ranges, strict=True))
        config = builder.create_builder_config()
        config.add_optimization_profile(profile)
        config.clear_flag(trt.BuilderFlag.TF32)  # What the graphs keep in fp32 needs all of its bits.
        config.max_aux_streams = 0
        # The profile's far corner, every row at full length, is never run: size scratch by real shapes.
        config.set_preview_feature(trt.PreviewFeature.RUNTIME_ACTIVATION_RESIZE_10_10, True)
        plan = builder.build_serialized_network(network, config)
    if plan is None:
        raise DeviceError(
            f"{RUNTIME} could not build the {recipe.name}: {LOGGER.take_errors()} Run `tachy doctor`."
        )
    path.write_bytes(plan)
