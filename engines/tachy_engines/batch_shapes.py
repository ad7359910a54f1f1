"""The classes of lengths that batches are made from."""

import math

from tachy_engines.backend import BatchShape
from tachy_engines.config import SAMPLE_RATE, ModelConfig
from tachy_engines.options import DEFAULT_CLIP_SECONDS

MAX_ROWS = 256
UNIT_SAMPLES = 10_240
"""Lengths are multiples of 0.64 s: 8 FastConformer frames, as matrix units like."""


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def length_unit(frame_samples: int) -> int:
    return math.lcm(UNIT_SAMPLES, frame_samples)


def longest_clip(config: ModelConfig, max_clip_seconds: float | None) -> int:
    seconds = max_clip_seconds or DEFAULT_CLIP_SECONDS
    return round_up(round(seconds * SAMPLE_RATE), length_unit(config.encoder.frame_samples))


def batch_shapes(config: ModelConfig, longest: int, batch_samples: int, growth: float) -> list[BatchShape]:
    """Each class is about `growth` times as long as the last, and holds at least one clip."""
    unit = length_unit(config.encoder.frame_samples)
    lengths = [longest]
    while lengths[-1] > 2 * unit:
        lengths.append(max(2 * unit, min(lengths[-1] - unit, round(lengths[-1] / growth / unit) * unit)))
    return [
        BatchShape(max(1, min(MAX_ROWS, batch_samples // length)), length) for length in reversed(lengths)
    ]
