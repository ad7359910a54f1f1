"""How large a batch the GPU's memory allows."""

from tachy_engines.backend import BatchShape
from tachy_engines.batch_shapes import batch_shapes
from tachy_engines.config import SAMPLE_RATE, ModelConfig
from tachy_engines.cuda.buckets import GROWTH
from tachy_engines.cuda.clip_encoder import ClipEncoder
from tachy_engines.errors import DeviceError
from tachy_engines.options import EngineOptions

BATCH_SECONDS = 660.0
"""Enough to fill a large card. More adds delay and no speed."""
MOST_BATCH_SECONDS = 5000.0
USUAL_SCRATCH_BYTES = 8e9
RESERVE_BYTES = 1.2e9
"""For the CUDA context, kernels, captured graphs and the smaller buffers."""


def fit_batch(
    config: ModelConfig,
    options: EngineOptions,
    encoder: ClipEncoder,
    used_bytes: int,
    free_bytes: int,
) -> list[BatchShape]:
    """The full batches: as asked for, or else the largest that fit, up to BATCH_SECONDS."""
    room = free_bytes - RESERVE_BYTES
    if options.memory_gb:
        room = min(room, options.memory_gb * 1e9 - used_bytes - RESERVE_BYTES)
    seconds = min(options.batch_seconds or BATCH_SECONDS, MOST_BATCH_SECONDS)
    while True:
        shapes = batch_shapes(
            config, encoder.longest, round(seconds * SAMPLE_RATE), GROWTH, encoder.most_rows
        )
        needed = encoder.scratch_bytes(shapes)
        smallest = bool(options.batch_seconds) or seconds * SAMPLE_RATE <= encoder.longest
        if needed <= (room if smallest else min(room, USUAL_SCRATCH_BYTES)):
            return shapes
        if smallest:
            raise DeviceError(
                f"Batches of {seconds:.0f} s need {(needed - room) / 1e9:.1f} GB more GPU memory. "
                "Free some or raise --memory-gb, or lower --batch-seconds or --max-clip-seconds."
            )
        seconds *= 0.75
