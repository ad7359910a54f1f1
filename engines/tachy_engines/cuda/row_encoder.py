"""Any encoder over whole clips as one engine, with each clip in a row of its own."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tachy_engines.backend import BatchShape, Clip, Packing
from tachy_engines.batch_shapes import MAX_ROWS, longest_clip
from tachy_engines.cuda.buckets import encoder_buckets
from tachy_engines.cuda.engine import Engine
from tachy_engines.cuda.gpu import Gpu
from tachy_engines.cuda.lanes import Lanes
from tachy_engines.cuda.plans import Plans
from tachy_engines.cuda.sizing import BATCH_SECONDS, PROFILES, estimated_scratch, fit_batches, row_limits
from tachy_engines.cuda.staging import Fields
from tachy_engines.graphs.encoder import output_frames
from tachy_engines.live_layout import LiveLayout
from tachy_engines.options import EngineOptions


class RowEncoder:
    packing: Packing | None = None

    def __init__(
        self, gpu: Gpu, plans: Plans, options: EngineOptions, live: LiveLayout | None, *, frozen: bool = False
    ) -> None:
        """With the largest batches whose scratch, by the runtime's own figure, fits the memory."""
        config, item_bytes = plans.checkpoint.config, plans.dtype.itemsize
        self._gpu, self._frames = gpu, partial(output_frames, config, frozen=frozen)
        self._frame_bytes = (config.encoder.width if frozen else config.head.joint_width) * item_bytes
        self.engines: list[Engine] = []
        self.files: dict[str, Path] = {}
        longest = longest_clip(config, options.max_clip_seconds)

        def attempt(seconds: float, room: float) -> float:
            # A frozen encoder runs once over a data set, so more shapes would cost more than they saved.
            self._limits = limits = row_limits(
                config, longest, seconds, item_bytes, 1 if frozen else PROFILES
            )
            self.shapes = limits.full_shapes()[::-6][::-1] if frozen else limits.full_shapes()
            self.buckets = self.shapes if frozen else encoder_buckets(limits)
            self.batch_frames = limits.batch_frames
            if (estimate := estimated_scratch(limits, item_bytes)) > room:
                return estimate
            if self.engines:
                self.engines.pop().close()
            self.engines.append(Engine(gpu, plans, plans.encoder(limits, frozen=frozen)))
            return self.scratch_bytes()

        fit_batches(config, options, plans.dtype, gpu.free_bytes(), live, BATCH_SECONDS, attempt)

    def scratch_bytes(self) -> int:
        return self.engines[0].scratch_bytes()

    def connect(self, outputs: Sequence[int], voices: int, scratch: int, stream: Any) -> None:
        (engine,), buckets = self.engines, self.buckets
        fields: Fields = {
            "lengths": (np.int32, (MAX_ROWS,)),
            "prompts": (np.int32, (MAX_ROWS,)),
            "samples": (np.float32, (max(rows * samples for rows, samples in buckets),)),
        }
        self.lanes = Lanes(self._gpu, fields, outputs, max(map(self._output_bytes, buckets)), stream)
        addresses = {**self.lanes.addresses, "voices": voices}

        def enqueue(bucket: BatchShape) -> None:
            shapes = {"samples": tuple(bucket), "lengths": (bucket.rows,), "prompts": (bucket.rows,)}
            engine.bind(shapes, addresses, scratch, self._limits.profile(bucket.samples))
            engine.enqueue(stream)

        for bucket in buckets:
            self.lanes.add(bucket, partial(enqueue, bucket), self._output_bytes(bucket))

    def warm_up(self, done: Callable[[], None]) -> None:
        self.lanes.capture_all(done)

    def stage(self, lane: int, clips: Sequence[Clip], stream: Any) -> tuple[BatchShape, NDArray[np.int64]]:
        """The graph masks by length, so what earlier batches left need not be cleared."""
        lengths = [len(clip.samples) for clip in clips]
        longest = max(lengths)
        bucket = next(b for b in self.buckets if b.rows >= len(clips) and b.samples >= longest)
        inputs = self.lanes.inputs[lane]
        host = inputs.host
        padding = [0] * (bucket.rows - len(clips))
        host["lengths"][: bucket.rows] = lengths + padding
        host["prompts"][: bucket.rows] = [clip.prompt for clip in clips] + padding
        for row, clip in enumerate(clips):
            host["samples"][row * bucket.samples : row * bucket.samples + lengths[row]] = clip.samples
        inputs.upload(4 * ((len(clips) - 1) * bucket.samples + lengths[-1]), stream)
        return bucket, np.arange(len(clips)) * self._frames(bucket.samples)

    def _output_bytes(self, bucket: BatchShape) -> int:
        return bucket.rows * self._frames(bucket.samples) * self._frame_bytes
