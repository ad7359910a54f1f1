"""Batch shapes for the published models, which need no GPU to work out."""

import numpy as np
import pytest

from seeding.shapes import PUBLISHED_SHAPES
from tachy_engines.batch_shapes import longest_clip
from tachy_engines.cuda.buckets import encoder_buckets
from tachy_engines.cuda.sizing import BATCH_SECONDS, MAX_TENSOR_BYTES, fit_batches, row_limits
from tachy_engines.errors import DeviceError
from tachy_engines.graphs.encoder import largest_tensor_bytes
from tachy_engines.live_layout import LiveLayout
from tachy_engines.options import EngineOptions


def attempts(bytes_a_second, shape="parakeet-tdt-0.6b-v3", free_gb=80, **options):
    config, options, tried = PUBLISHED_SHAPES[shape], EngineOptions(**options), []

    def attempt(seconds, room):
        tried.append(seconds)
        return seconds * bytes_a_second

    live = LiveLayout.of(config, options.max_streams)
    fit_batches(config, options, np.dtype(np.float16), free_gb * 10**9, live, 640, attempt)
    return tried


@pytest.mark.parametrize("shape", PUBLISHED_SHAPES)
@pytest.mark.parametrize("item_bytes", [2, 4])
@pytest.mark.parametrize(
    ("clip_seconds", "batch_seconds"),
    [(40, BATCH_SECONDS), (1, BATCH_SECONDS), (400, 100), (40, 1), (40, 1e6)],
)
@pytest.mark.parametrize("profiles", [1, 3])
def test_every_bucket_lies_within_its_profile(shape, item_bytes, clip_seconds, batch_seconds, profiles):
    config = PUBLISHED_SHAPES[shape]
    chosen = row_limits(config, longest_clip(config, clip_seconds), batch_seconds, item_bytes, profiles)
    assert len(chosen.profiles) <= profiles and set(chosen.profiles) <= set(encoder_buckets(chosen))
    for bucket in encoder_buckets(chosen):
        most = chosen.profiles[chosen.profile(bucket.samples)]
        assert 1 <= bucket.rows <= most.rows and bucket.samples <= most.samples
        assert chosen.frames(most) <= chosen.batch_frames
        assert (
            most.rows == 1
            or most.rows * largest_tensor_bytes(config, most.samples, item_bytes) <= MAX_TENSOR_BYTES
        )


def test_batches_shrink_until_they_fit_the_free_memory_or_the_budget():
    assert attempts(2e7) == [640]
    assert attempts(2e7, free_gb=8) == attempts(2e7, memory_gb=8) == [640, 320, 160]


@pytest.mark.parametrize(
    "options",
    [
        {"memory_gb": 2},
        {"memory_gb": 4, "batch_seconds": 600},
        {"shape": "nemotron-speech-streaming-en-0.6b", "max_streams": 20_000},
    ],
)
def test_what_cannot_fit_is_refused(options):
    with pytest.raises(DeviceError, match=r"needs about .* GB"):
        attempts(4e6, **options)
