"""How large the encoder's batches may be, given the GPU's memory and TensorRT's limits."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tachy_engines.backend import BatchShape
from tachy_engines.batch_shapes import MAX_ROWS, batch_shapes, longest_clip
from tachy_engines.checkpoints.layout import weight_shapes
from tachy_engines.config import SAMPLE_RATE, ModelConfig
from tachy_engines.errors import DeviceError
from tachy_engines.graphs.encoder import largest_tensor_bytes
from tachy_engines.live_layout import LiveLayout
from tachy_engines.options import EngineOptions

BATCH_SECONDS = 675.84
"""For clips in rows."""
GROWTH = 1.13
"""Between classes of lengths: about 6% of a full batch of rows is padding."""
MAX_LIVE_ROWS = 512
MAX_TENSOR_BYTES = 2**32 - 2**20
"""A tensor that might be larger is allocated by TensorRT-RTX at every run, outside the memory given."""
PROFILES = 3
PROFILE_GROWTH = 2.5
"""Between their lengths. Each profile lengthens the build, and a batch fills at least 40% of its own."""
SCRATCH_PER_LARGEST_TENSOR = 2.5
"""The estimate before there is a plan. TensorRT-RTX's builder asks for 1.6."""
RESERVE_BYTES = 1.5e9
"""For the CUDA context, kernels, captured graphs and the smaller buffers."""


@dataclass(frozen=True)
class RowLimits:
    """Of an encoder that takes a clip to a row."""

    config: ModelConfig
    batch_frames: int
    profiles: tuple[BatchShape, ...]
    """The most rows and the most samples of each, shortest first. Both at once are still one batch, so a
    builder can time its kernels on every shape within a profile."""

    @property
    def longest(self) -> int:
        return self.profiles[-1].samples

    def profile(self, samples: int) -> int:
        return next(index for index, most in enumerate(self.profiles) if samples <= most.samples)

    def frames(self, shape: BatchShape) -> int:
        return shape.rows * self.config.encoder.frames(shape.samples)

    def full_shapes(self) -> list[BatchShape]:
        lengths = [shape.samples for shape in batch_shapes(self.config, self.longest, 0, GROWTH)]
        return [BatchShape(self.profiles[self.profile(samples)].rows, samples) for samples in lengths]


def row_limits(
    config: ModelConfig, longest: int, batch_seconds: float, item_bytes: int, profiles: int = PROFILES
) -> RowLimits:
    def fitting_rows(samples: int) -> int:
        return max(1, min(MAX_ROWS, MAX_TENSOR_BYTES // largest_tensor_bytes(config, samples, item_bytes)))

    encoder = config.encoder
    frames = round(batch_seconds * SAMPLE_RATE / encoder.frame_samples)
    frames = min(max(frames, encoder.frames(longest)), fitting_rows(longest) * encoder.frames(longest))
    lengths = [shape.samples for shape in batch_shapes(config, longest, 0, GROWTH)]
    targets = [longest / PROFILE_GROWTH**step for step in range(profiles)]
    ends = sorted({next(samples for samples in lengths if samples >= target) for target in targets})
    # Of profiles that hold equally many rows, the longest serves for all.
    by_rows = {min(fitting_rows(end), frames // encoder.frames(end)): end for end in ends}
    return RowLimits(config, frames, tuple(BatchShape(*most) for most in by_rows.items()))


def estimated_scratch(limits: RowLimits, item_bytes: int) -> float:
    tensor = max(rows * largest_tensor_bytes(limits.config, n, item_bytes) for rows, n in limits.profiles)
    return SCRATCH_PER_LARGEST_TENSOR * tensor


def fit_batches(
    config: ModelConfig,
    options: EngineOptions,
    dtype: np.dtype[Any],
    free_bytes: int,
    live: LiveLayout | None,
    usual_seconds: float,
    attempt: Callable[[float, float], float],
) -> None:
    """Batches as asked for, or else halved until they fit: so plans do not change with every free byte.

    `attempt` is given a batch's seconds and the bytes left for it, and gives the bytes that it needs. The
    last attempt is the one that fits.
    """
    longest = longest_clip(config, options.max_clip_seconds)
    weights = dtype.itemsize * sum(int(np.prod(shape)) for shape in weight_shapes(config).values())
    fixed = RESERVE_BYTES + weights
    if live:
        rows = min(live.slots, MAX_LIVE_ROWS)
        fixed += weights + sum(
            t.chunk_bytes * (live.slots * t.ring + rows * (t.ring + 2)) for t in live.tables(dtype)
        )
    room = min(free_bytes, (options.memory_gb or np.inf) * 1e9)
    seconds = options.batch_seconds or usual_seconds
    while (needed := fixed + attempt(seconds, room - fixed)) > room:
        if options.batch_seconds or seconds * SAMPLE_RATE <= longest:
            raise DeviceError(
                f"The model needs about {needed / 1e9:.1f} GB of GPU memory and has {room / 1e9:.1f}. "
                "Free some or raise --memory-gb, or lower --batch-seconds, --max-clip-seconds or "
                "--max-streams."
            )
        seconds /= 2
