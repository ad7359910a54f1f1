"""The encoder over whole clips, on the GPU."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tachy_engines.backend import BatchShape, Clip
from tachy_engines.batch_shapes import MAX_ROWS
from tachy_engines.cuda.buckets import encoder_buckets
from tachy_engines.cuda.engine import Engine, Shapes
from tachy_engines.cuda.gpu import Gpu
from tachy_engines.cuda.lanes import Lanes
from tachy_engines.cuda.plans import Plans
from tachy_engines.cuda.sizing import EncoderLimits, fit_encoder
from tachy_engines.cuda.staging import Fields
from tachy_engines.graphs.encoder import output_frames
from tachy_engines.live_layout import LiveLayout
from tachy_engines.options import EngineOptions


class ClipEncoder:
    def __init__(self, gpu: Gpu, plans: Plans, limits: EncoderLimits, *, frozen: bool = False) -> None:
        self._gpu = gpu
        self.limits, self._frozen = limits, frozen
        width = limits.config.encoder.width if frozen else limits.config.head.joint_width
        self._frame_bytes = width * plans.dtype.itemsize
        self.engine = Engine(gpu, plans, plans.encoder(limits, frozen=frozen))

    def scratch_bytes(self, buckets: Sequence[BatchShape]) -> int:
        return max(self.engine.scratch_bytes(*self._shapes(bucket)) for bucket in buckets)

    def prepare(
        self,
        buckets: Sequence[BatchShape],
        outputs: Sequence[int],
        scratch: int,
        stream: Any,
        done: Callable[[], None],
    ) -> None:
        """Make a lane that ends at each of `outputs`, and capture every bucket."""
        self._buckets = buckets
        fields: Fields = {
            "lengths": (np.int32, (MAX_ROWS,)),
            "prompts": (np.int32, (MAX_ROWS,)),
            "samples": (np.float32, (max(rows * samples for rows, samples in buckets),)),
        }
        self.lanes = Lanes(self._gpu, fields, outputs, max(map(self._output_bytes, buckets)), stream)
        # Only the shape of `extent` is ever read.
        addresses = {**self.lanes.addresses, "extent": self.lanes.addresses["lengths"]}
        for bucket in buckets:
            shapes, profile = self._shapes(bucket)
            self.engine.bind(shapes, addresses, scratch, profile)
            self.lanes.capture(bucket, partial(self.engine.enqueue, stream), self._output_bytes(bucket))
            done()

    def stage(self, lane: int, clips: Sequence[Clip], stream: Any) -> BatchShape:
        """Pack and upload. The graph masks by length, so what earlier batches left need not be cleared."""
        lengths = [len(clip.samples) for clip in clips]
        longest = max(lengths)
        bucket = next(b for b in self._buckets if b.rows >= len(clips) and b.samples >= longest)
        inputs = self.lanes.inputs[lane]
        host = inputs.host
        padding = [0] * (bucket.rows - len(clips))
        host["lengths"][: bucket.rows] = lengths + padding
        host["prompts"][: bucket.rows] = [clip.prompt for clip in clips] + padding
        for row, clip in enumerate(clips):
            host["samples"][row * bucket.samples : row * bucket.samples + lengths[row]] = clip.samples
        inputs.upload(4 * ((len(clips) - 1) * bucket.samples + lengths[-1]), stream)
        return bucket

    def _output_bytes(self, bucket: BatchShape) -> int:
        frames = output_frames(self.limits.config, bucket.samples, frozen=self._frozen)
        return bucket.rows * frames * self._frame_bytes

    def _shapes(self, bucket: BatchShape) -> tuple[Shapes, int]:
        """And the profile to run them in."""
        limits, rows = self.limits, (bucket.rows,)
        full = limits.is_full(bucket)
        extent = (limits.batch_frames, MAX_ROWS) if full else (limits.frames(bucket), bucket.rows)
        shapes = {"samples": tuple(bucket), "lengths": rows, "prompts": rows, "extent": extent}
        return shapes, limits.profile(bucket)


def fitted_encoder(
    gpu: Gpu, plans: Plans, options: EngineOptions, live: LiveLayout | None = None, *, frozen: bool = False
) -> ClipEncoder:
    """With the largest batches whose scratch, by the runtime's own figure, fits the memory."""
    tried: list[ClipEncoder] = []

    def scratch_bytes(limits: EncoderLimits) -> int:
        if tried:
            tried.pop().engine.close()
        tried.append(ClipEncoder(gpu, plans, limits, frozen=frozen))
        return tried[0].scratch_bytes(encoder_buckets(limits))

    fit_encoder(
        plans.checkpoint,
        options,
        plans.dtype,
        gpu.free_bytes(),
        live,
        # A frozen encoder runs once over a data set, so more profiles would cost more than they saved.
        one_profile=frozen,
        portable=plans.portable,
        scratch_bytes=scratch_bytes,
    )
    return tried[0]
