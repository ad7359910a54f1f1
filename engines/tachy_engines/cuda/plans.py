"""Building TensorRT plans, and keeping them."""

import logging
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from tachy_engines.batch_shapes import length_unit, round_up
from tachy_engines.cache import TENSORS, Build, cache_root, cached, entry_path, is_whole
from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.config import SAMPLE_RATE
from tachy_engines.cuda.kernel_cache import kernel_file
from tachy_engines.cuda.runtime import LOGGER, RUNTIME, WAY_OUT, aim_at, falls_to_tf32, trt
from tachy_engines.cuda.sizing import MAX_LIVE_ROWS, RowLimits
from tachy_engines.errors import DeviceError, OptionError
from tachy_engines.graphs import graph_key
from tachy_engines.graphs.builder import Arithmetic
from tachy_engines.graphs.conformer_live import live_encoder_graph
from tachy_engines.graphs.encoder import encoder_graph
from tachy_engines.graphs.head import decoder_graph, joint_graph
from tachy_engines.live_layout import LiveLayout
from tachy_engines.options import INT8_NEEDS_CPU, Precision
from tachy_engines.plan_folder import PLANS
from tachy_engines.progress import progress

log = logging.getLogger("tachy")

PLAN = "engine.plan"
MAX_WINDOW = 8
ANY_ROWS, LONE_ROW = 0, 1
"""The decoder's and the joint's profiles. A lone clip waits for every kernel, and fixed sizes need fewer."""
MAX_ENCODED_FRAMES = 1 << 19
DTYPES: dict[str, np.dtype[Any]] = {"fp16": np.dtype(np.float16), "fp32": np.dtype(np.float32)}

Ranges = Mapping[str, tuple[int, int, int]]
"""The least, the usual and the greatest size of each of a graph's named dimensions."""


class AnyGraph(Protocol):
    @property
    def input_shapes(self) -> Mapping[str, Sequence[int | str]]: ...

    def save(self, path: Path) -> None: ...


@dataclass(frozen=True)
class PlanRecipe:
    name: str
    graph: Callable[[], AnyGraph]
    profiles: Sequence[Ranges]
    digest: str | None = None
    """Of a graph that holds no weights, and whose plan therefore serves any model."""


class Plans:
    """The plans of one model, for one precision and one kind of GPU."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        precision: Precision,
        gpu: str,
        root: Path | None = None,
        *,
        architecture: int = 0,
    ) -> None:
        """Plans are built in `root`, by default the cache. Those in the model's own folder come first."""
        if precision == "int8":
            raise OptionError(INT8_NEEDS_CPU)
        self.architecture = architecture
        self.checkpoint = checkpoint
        self.precision = precision
        self.dtype = DTYPES[precision]
        self._arithmetic = Arithmetic(self.dtype)
        self._key = {**graph_key(checkpoint), "precision": precision, "runtime": RUNTIME, "gpu": gpu}
        if falls_to_tf32(precision):
            log.warning(
                "%s rounds this model's fp32 products to TF32, because an fp16 model was loaded first. "
                "For exact fp32, load this one first, or start the process with NVIDIA_TF32_OVERRIDE=0.",
                RUNTIME,
            )
            self._key["precision"] = "tf32"  # Or a later process would take these kernels for exact ones.
        self._root = root or cache_root() / PLANS
        self.tensors = (root or cache_root()) / TENSORS
        self._shipped = checkpoint.folder / PLANS if checkpoint.folder and not root else None

    def encoder(self, limits: RowLimits, *, frozen: bool = False) -> PlanRecipe:
        unit = length_unit(self.checkpoint.config.encoder.frame_samples)
        usual = round_up(8 * SAMPLE_RATE, unit)
        return PlanRecipe(
            "frozen encoder" if frozen else "encoder",
            partial(encoder_graph, self.checkpoint, self._arithmetic, limits.longest, frozen=frozen),
            [
                {"rows": (1, rows, rows), "samples": (unit, min(usual, samples), samples)}
                for rows, samples in limits.profiles
            ],
        )

    def live_encoder(self, layout: LiveLayout) -> PlanRecipe:
        graph = partial(live_encoder_graph, self.checkpoint, self._arithmetic, layout)
        # A builder that times kernels allocates every row's caches, which take megabytes each.
        most = min(MAX_LIVE_ROWS, max(8, 1 << (layout.slots - 1).bit_length()))
        return PlanRecipe("live encoder", graph, [{"rows": (1, min(128, most), most)}])

    def decoder(self) -> PlanRecipe:
        graph = partial(decoder_graph, self.checkpoint, self._arithmetic)
        return PlanRecipe("decoder", graph, [{"rows": (1, 64, MAX_LIVE_ROWS)}, {"rows": (1, 1, 1)}])

    def joint(self) -> PlanRecipe:
        ranges = {
            "rows": (1, 64, MAX_LIVE_ROWS),
            "window": (1, 4, MAX_WINDOW),
            "encoded_frames": (1, 1 << 15, MAX_ENCODED_FRAMES),
        }
        lone = ranges | {"rows": (1, 1, 1), "window": (MAX_WINDOW,) * 3}
        return PlanRecipe("joint", partial(joint_graph, self.checkpoint, self._arithmetic), [ranges, lone])

    def fetch(self, recipe: PlanRecipe) -> Path:
        """The plan's file, built now if there is none or it is stale or damaged."""

        def build(folder: Path) -> None:
            with progress(f"Building the {recipe.name} in {self.precision} with {RUNTIME}, once"):
                build_plan(recipe, folder / PLAN, self.architecture)

        return self._fetch(self._key_of(recipe), build) / PLAN

    def fetch_folder(self, name: str, details: Mapping[str, object], build: Build) -> Path:
        """Other files that are built for this model, and are kept as its plans are."""
        return self._fetch({**self._key, "engine": name, **details}, build)

    def kernel_file(self, recipe: PlanRecipe) -> Path:
        """Compiled kernels depend on a model's shape, and not on its weights."""
        return kernel_file({**self._key_of(recipe), "weights": None})

    def work_folder(self) -> Path:
        """For large temporary files, which the system's own temporary folder may keep in memory."""
        self._root.mkdir(parents=True, exist_ok=True)
        return self._root

    def _fetch(self, key: Mapping[str, object], build: Build) -> Path:
        if self._shipped and is_whole(entry := entry_path(self._shipped, key), key):
            return entry
        return cached(self._root, key, build, self.checkpoint.name)

    def _key_of(self, recipe: PlanRecipe) -> dict[str, object]:
        key = {**self._key, "engine": recipe.name, "profiles": recipe.profiles}
        if recipe.digest:
            key |= {"weights": None, "config": None, "speakers": None, "graph": recipe.digest}
        return key


def build_plan(recipe: PlanRecipe, path: Path, architecture: int) -> None:
    LOGGER.take_warnings()  # Not this build's.
    builder = trt.Builder(LOGGER)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, LOGGER)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        graph = recipe.graph()
        graph.save(Path(folder) / "graph.onnx")
        input_shapes = graph.input_shapes
        del graph  # The parser makes its own copy of the weights.
        if not parser.parse_from_file(str(Path(folder) / "graph.onnx")):
            raise DeviceError(f"{RUNTIME} cannot read the {recipe.name}: {parser.get_error(0)} {WAY_OUT}")

        config = builder.create_builder_config()
        for sizes in recipe.profiles:
            profile = builder.create_optimization_profile()
            for name, shape in input_shapes.items():
                ranges = [sizes[size] if isinstance(size, str) else (size,) * 3 for size in shape]
                profile.set_shape(name, *zip(*ranges, strict=True))
            config.add_optimization_profile(profile)
        config.clear_flag(trt.BuilderFlag.TF32)  # What the graphs keep in fp32 needs all of its bits.
        config.max_aux_streams = 0
        aim_at(config, architecture)
        plan = builder.build_serialized_network(network, config)
    for warning in LOGGER.take_warnings():
        log.warning("%s, building the %s: %s", RUNTIME, recipe.name, warning)
    if plan is None:
        raise DeviceError(
            f"{RUNTIME} could not build the {recipe.name}: {LOGGER.take_errors()} "
            f"If it ran out of memory, lower --batch-seconds. {WAY_OUT}"
        )
    path.write_bytes(plan)
