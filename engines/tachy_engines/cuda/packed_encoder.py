"""A FastConformer in fp16 over clips that lie end to end: TensorRT's stages, and our kernels between."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pycuda.driver as pycuda
from numpy.typing import NDArray

from tachy_engines.backend import BatchShape, Clip, Packing
from tachy_engines.batch_shapes import longest_clip
from tachy_engines.config import SAMPLE_RATE, ConformerConfig
from tachy_engines.cuda.engine import Engine, Shapes
from tachy_engines.cuda.gpu import Gpu
from tachy_engines.cuda.lanes import Lanes
from tachy_engines.cuda.packed_program import KERNEL_FILES, NAME, fetch_program
from tachy_engines.cuda.packing import (
    BATCH_FRAMES,
    ENGINE_FRAMES,
    MAX_BATCH_FRAMES,
    MAX_CLIPS,
    PackedLayout,
    engine_slices,
)
from tachy_engines.cuda.plans import Plans
from tachy_engines.cuda.runtime_choice import portable_asked
from tachy_engines.cuda.sizing import fit_batches
from tachy_engines.graphs.conformer_packed import THREADS, kernel_defines
from tachy_engines.graphs.stages import FRAMES, WEIGHTS, WORK, GraphRun, KernelRun, Place
from tachy_engines.live_layout import LiveLayout
from tachy_engines.options import EngineOptions

COPIES = 4
"""Of a batch's input and output: one for each lane, and the one that the captured graphs use."""
CHECKED_SAMPLES = 5 * SAMPLE_RATE


class PackedEncoder:
    def __init__(
        self, gpu: Gpu, plans: Plans, options: EngineOptions, live: LiveLayout | None, *, frozen: bool = False
    ) -> None:
        model, free_bytes = plans.checkpoint.config, gpu.free_bytes()
        assert isinstance(model.encoder, ConformerConfig)
        self._gpu, config, longest = gpu, model.encoder, longest_clip(model, options.max_clip_seconds)
        self._frame_bytes = (config.width if frozen else model.head.joint_width) * plans.dtype.itemsize
        self._program = program = fetch_program(plans, longest, frozen=frozen)
        self.engines = [Engine(gpu, plans, recipe) for recipe in program.recipes()]
        self._defines = {**kernel_defines(config, longest), "TURING": int(portable_asked())}
        self.files: dict[str, Path] = {NAME: program.file}

        def attempt(seconds: float, room: float) -> float:
            frames = min(max(round(seconds / model.frame_seconds), config.frames(longest)), MAX_BATCH_FRAMES)
            self._layout = PackedLayout(config, frames)
            copies = COPIES * (4 * config.frame_samples + self._frame_bytes)
            return self.scratch_bytes() + copies * self._layout.frames

        fit_batches(
            model, options, plans.dtype, free_bytes, live, BATCH_FRAMES * model.frame_seconds, attempt
        )
        self.batch_frames = self._layout.frames
        self.packing: Packing | None = Packing(self._layout.sizes, config.frames)
        self.shapes = self._layout.shapes(model, longest)
        samples = min(longest, CHECKED_SAMPLES)
        self.buckets = [
            BatchShape(min(MAX_CLIPS, size // config.frames(samples)), samples) for size in self._layout.sizes
        ]

    def scratch_bytes(self) -> int:
        """The tensors between the stages, and after them what TensorRT asks for the stages' own."""
        return self._work_bytes() + max(engine.scratch_bytes(self._profiles()) for engine in self.engines)

    def connect(self, outputs: Sequence[int], voices: int, scratch: int, stream: Any) -> None:
        gpu, program = self._gpu, self._program
        self.lanes = Lanes(gpu, self._layout.fields(), outputs, self.batch_frames * self._frame_bytes, stream)
        regions = {WEIGHTS: gpu.allocate(program.weight_bytes), WORK: scratch, "voices": voices}
        for file, offset in program.weights.items():
            pycuda.memcpy_htod(regions[WEIGHTS] + offset, np.memmap(file, mode="r"))
        pycuda.Context.synchronize()  # Such a copy may return before it has arrived.
        self._regions, self._scratch = regions | self.lanes.addresses, scratch + self._work_bytes()
        module = gpu.kernels(KERNEL_FILES, self._defines)
        self._kernels = {
            run.kernel: module.get_function(run.kernel).prepare(
                "P" * len(run.tensors) + "i" * len(run.numbers)
            )
            for run in program.runs
            if isinstance(run, KernelRun)
        }
        for size in self._layout.sizes:
            self.lanes.add(size, partial(self._enqueue, size, stream), size * self._frame_bytes)

    def warm_up(self, done: Callable[[], None]) -> None:
        self._gpu.on_threads([partial(engine.prepare, self._profiles()) for engine in self.engines])
        self.lanes.capture_all(done)

    def stage(self, lane: int, clips: Sequence[Clip], stream: Any) -> tuple[int, NDArray[np.int64]]:
        inputs = self.lanes.inputs[lane]
        size, places, samples = self._layout.pack(clips, inputs.host)
        inputs.upload(4 * samples, stream)
        return size, places

    def _enqueue(self, frames: int, stream: Any) -> None:
        room = self._layout.room(frames)
        for run in self._program.runs:
            if isinstance(run, GraphRun):
                for first, size in engine_slices(frames):
                    addresses = {name: self._address(place, first) for name, place in run.tensors.items()}
                    shapes, profile = self._shapes(run.graph, size)
                    self.engines[run.graph].bind(shapes, addresses, self._scratch, profile)
                    self.engines[run.graph].enqueue(stream)
            else:
                grid, arguments = (
                    (run.parts, room[run.over]),
                    [*map(self._address, run.tensors), *run.numbers],
                )
                self._kernels[run.kernel].prepared_async_call(grid, (THREADS, 1, 1), stream, *arguments)

    def _address(self, place: Place, first_frame: int = 0) -> int:
        offset = place.offset * self.batch_frames if place.region == WORK else place.offset
        return self._regions[place.region] + offset + first_frame * place.frame_bytes

    def _shapes(self, graph: int, frames: int) -> tuple[Shapes, int]:
        """And the profile to run them in."""
        named = self._program.graphs[graph].input_shapes.items()
        shapes = {name: tuple(frames if n == FRAMES else int(n) for n in shape) for name, shape in named}
        return shapes, ENGINE_FRAMES.index(frames)

    def _profiles(self) -> set[int]:
        return {ENGINE_FRAMES.index(n) for size in self._layout.sizes for _, n in engine_slices(size)}

    def _work_bytes(self) -> int:
        return self._program.work_bytes * self._layout.frames
