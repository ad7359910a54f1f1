"""How large the encoder's batches may be, given the GPU's memory and TensorRT's limits."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tachy_engines.backend import BatchShape
from tachy_engines.batch_shapes import MAX_ROWS, batch_shapes, longest_clip
from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.checkpoints.layout import weight_shapes
from tachy_engines.config import SAMPLE_RATE, ConformerConfig, ModelConfig
from tachy_engines.errors import DeviceError
from tachy_engines.graphs.encoder import first_stage_bytes, largest_tensor_bytes
from tachy_engines.live_layout import LiveLayout
from tachy_engines.options import EngineOptions

BATCH_SECONDS = 675.84
"""8,448 FastConformer frames: whole waves of 128-row tiles on a Hopper card's 132 multiprocessors."""
GROWTH = 1.13
"""Between classes of lengths: about 6% of a full batch is padding."""
MAX_LIVE_ROWS = 512
MAX_TENSOR_BYTES = 2**32 - 2**20
"""A tensor that might be larger is allocated by TensorRT-RTX at every run, outside the memory given."""
MAX_JOINED_FRAMES = 8448
"""With 10,240 frames joined, TensorRT-RTX's general profile gives numbers that are not finite."""
LEAST_FULL = 0.8
"""Below this share of the batch's frames, the padding costs more than the fixed size gains."""
PORTABLE_PROFILES = 3
PROFILE_GROWTH = 2.5
"""Between their lengths. Each profile lengthens the build, and a batch fills at least 40% of its own."""
SCRATCH_PER_LARGEST_TENSOR = 2.5
"""The estimate before there is a plan. TensorRT-RTX's builder asks for 1.6."""
RESERVE_BYTES = 1.5e9
"""For the CUDA context, kernels, captured graphs and the smaller buffers."""


@dataclass(frozen=True)
class EncoderLimits:
    config: ModelConfig
    batch_frames: int
    general: tuple[BatchShape, ...]
    """The most rows and the most samples of each general profile, shortest first."""
    full_batch: BatchShape | None
    """Those of the profile whose matrix products always take `batch_frames`, if there is one."""

    @property
    def longest(self) -> int:
        return self.general[-1].samples

    def profile(self, shape: BatchShape) -> int:
        """The fixed-size profile comes after the general ones."""
        return len(self.general) if self.is_full(shape) else self._general_profile(shape.samples)

    def general_rows(self, samples: int) -> int:
        return self.general[self._general_profile(samples)].rows

    def frames(self, shape: BatchShape) -> int:
        return shape.rows * self.config.encoder.frames(shape.samples)

    def is_full(self, shape: BatchShape) -> bool:
        if self.full_batch is None or shape.samples > self.full_batch.samples:
            return False
        return self.frames(shape) >= LEAST_FULL * self.batch_frames

    def full_shapes(self) -> list[BatchShape]:
        shapes = []
        for _, samples in batch_shapes(self.config, self.longest, 0, GROWTH):
            rows = min(MAX_ROWS, self.batch_frames // self.config.encoder.frames(samples))
            if not self.is_full(BatchShape(rows, samples)):
                rows = min(rows, self.general_rows(samples))
            shapes.append(BatchShape(rows, samples))
        return shapes

    def _general_profile(self, samples: int) -> int:
        return next(index for index, most in enumerate(self.general) if samples <= most.samples)


def encoder_limits(
    config: ModelConfig,
    longest: int,
    batch_seconds: float,
    item_bytes: int,
    *,
    one_profile: bool = False,
    portable: bool = False,
) -> EncoderLimits:
    """With `portable`, a profile's most rows at its greatest length are still one batch."""

    def fitting_rows(samples: int, *, extent: bool = False) -> int:
        row_bytes = largest_tensor_bytes(config, samples, item_bytes, extent=extent)
        return max(1, min(MAX_ROWS, MAX_TENSOR_BYTES // row_bytes))

    encoder = config.encoder
    frames = round(batch_seconds * SAMPLE_RATE / encoder.frame_samples)
    frames = min(max(frames, encoder.frames(longest)), fitting_rows(longest) * encoder.frames(longest))
    lengths = [shape.samples for shape in batch_shapes(config, longest, 0, GROWTH)]
    if portable:
        targets = [longest / PROFILE_GROWTH**step for step in range(1 if one_profile else PORTABLE_PROFILES)]
        ends = sorted({next(samples for samples in lengths if samples >= target) for target in targets})
        # Of profiles that hold equally many rows, the longest serves for all.
        by_rows = {min(fitting_rows(end), frames // encoder.frames(end)): end for end in ends}
        return EncoderLimits(config, frames, tuple(BatchShape(*most) for most in by_rows.items()), None)
    roomy = [samples for samples in lengths if fitting_rows(samples, extent=True) == MAX_ROWS]
    # A second profile doubles the build, which only large batches of a FastConformer in fp16 repay.
    worthwhile = isinstance(encoder, ConformerConfig) and item_bytes == 2 and frames >= 1024 and roomy
    if one_profile or not worthwhile:
        return EncoderLimits(config, frames, (BatchShape(fitting_rows(longest), longest),), None)
    # The rows are subsampled end to end, each with a frame to spare.
    frame_bytes = first_stage_bytes(config, encoder.frame_samples, item_bytes)
    frames = min(frames, MAX_JOINED_FRAMES, MAX_TENSOR_BYTES // frame_bytes - MAX_ROWS)
    any_batch = BatchShape(fitting_rows(longest, extent=True), longest)
    return EncoderLimits(config, frames, (any_batch,), BatchShape(MAX_ROWS, roomy[-1]))


def fit_encoder(
    checkpoint: Checkpoint,
    options: EngineOptions,
    dtype: np.dtype[Any],
    free_bytes: int,
    live: LiveLayout | None = None,
    *,
    one_profile: bool = False,
    portable: bool = False,
    scratch_bytes: Callable[[EncoderLimits], int] | None = None,
) -> EncoderLimits:
    """Batches as asked for, or else halved until they fit: so plans do not change with every free byte.

    Limits that fit by estimate are then held to `scratch_bytes`, the figure of the plan built for them.
    """
    config = checkpoint.config
    longest = longest_clip(config, options.max_clip_seconds)
    weights = dtype.itemsize * sum(int(np.prod(shape)) for shape in weight_shapes(config).values())
    fixed = RESERVE_BYTES + weights
    if live:
        rows = min(live.slots, MAX_LIVE_ROWS)
        fixed += weights + sum(
            t.chunk_bytes * (live.slots * t.ring + rows * (t.ring + 2)) for t in live.tables(dtype)
        )
    room = min(free_bytes, (options.memory_gb or np.inf) * 1e9)
    seconds = options.batch_seconds or BATCH_SECONDS
    while True:
        limits = encoder_limits(
            config, longest, seconds, dtype.itemsize, one_profile=one_profile, portable=portable
        )
        tensor = max(
            rows * largest_tensor_bytes(config, n, dtype.itemsize) for rows, n in limits.full_shapes()
        )
        needed = fixed + SCRATCH_PER_LARGEST_TENSOR * tensor
        if needed <= room and scratch_bytes:
            needed = fixed + scratch_bytes(limits)
        if needed <= room:
            return limits
        if options.batch_seconds or seconds * SAMPLE_RATE <= longest:
            raise DeviceError(
                f"The model needs about {needed / 1e9:.1f} GB of GPU memory and has {room / 1e9:.1f}. "
                "Free some or raise --memory-gb, or lower --batch-seconds, --max-clip-seconds or "
                "--max-streams."
            )
        seconds /= 2
