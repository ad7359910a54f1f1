"""The encoder over whole clips, on the GPU."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tachy_engines.backend import BatchShape, Clip
from tachy_engines.batch_shapes import MAX_ROWS
from tachy_engines.cuda.capture import CapturedGraph, capture
from tachy_engines.cuda.engine import Engine, Shapes
from tachy_engines.cuda.gpu import Gpu
from tachy_engines.cuda.plans import Plans
from tachy_engines.cuda.sizing import EncoderLimits
from tachy_engines.cuda.staging import Fields, Staging


class Lane(NamedTuple):
    """One buffer set's way through the encoder."""

    inputs: Staging
    graphs: dict[Any, CapturedGraph]


class ClipEncoder:
    def __init__(self, gpu: Gpu, plans: Plans, limits: EncoderLimits, *, frozen: bool = False) -> None:
        self._gpu = gpu
        self._limits = limits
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
        """Make a lane that ends at each of `outputs`, and capture every bucket on it."""
        self._buckets = buckets
        fields: Fields = {
            "lengths": (np.int32, (MAX_ROWS,)),
            "prompts": (np.int32, (MAX_ROWS,)),
            "samples": (np.float32, (max(rows * samples for rows, samples in buckets),)),
        }
        self.lanes = [Lane(Staging(self._gpu, fields), {}) for _ in outputs]
        for bucket in buckets:
            shapes, profile = self._shapes(bucket)
            for lane, output in zip(self.lanes, outputs, strict=True):
                # Only the length of `extent` is ever read.
                addresses = {**lane.inputs.addresses, "encoded": output, "extent": lane.inputs.device}
                self.engine.bind(shapes, addresses, scratch, profile)
                if lane is self.lanes[0]:
                    self.engine.enqueue(stream)
                    stream.synchronize()
                lane.graphs[bucket] = capture(self._gpu, stream, partial(self.engine.enqueue, stream))
            done()

    def stage(self, lane: Lane, clips: Sequence[Clip], stream: Any) -> BatchShape:
        """Pack and upload. The graph masks by length, so what earlier batches left need not be cleared."""
        lengths = [len(clip.samples) for clip in clips]
        longest = max(lengths)
        bucket = next(b for b in self._buckets if b.rows >= len(clips) and b.samples >= longest)
        host = lane.inputs.host
        padding = [0] * (bucket.rows - len(clips))
        host["lengths"][: bucket.rows] = lengths + padding
        host["prompts"][: bucket.rows] = [clip.prompt for clip in clips] + padding
        for row, clip in enumerate(clips):
            host["samples"][row * bucket.samples : row * bucket.samples + lengths[row]] = clip.samples
        lane.inputs.upload(4 * ((len(clips) - 1) * bucket.samples + lengths[-1]), stream)
        return bucket

    def _shapes(self, bucket: BatchShape) -> tuple[Shapes, int]:
        """And the profile to run them in."""
        limits, rows = self._limits, (bucket.rows,)
        full = limits.is_full(bucket)
        extent = limits.batch_frames if full else limits.frames(bucket)
        return {"samples": tuple(bucket), "lengths": rows, "prompts": rows, "extent": (extent,)}, int(full)
