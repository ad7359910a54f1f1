"""Batch shapes for the published models, which need no GPU to work out."""

from types import SimpleNamespace

import numpy as np
import pytest

from seeding.shapes import PUBLISHED_SHAPES
from tachy_engines.cuda.buckets import encoder_buckets
from tachy_engines.cuda.sizing import MAX_TENSOR_BYTES, fit_encoder
from tachy_engines.errors import DeviceError
from tachy_engines.graphs.encoder import first_stage_bytes, largest_tensor_bytes
from tachy_engines.live_layout import LiveLayout
from tachy_engines.options import EngineOptions

HALF = np.dtype(np.float16)


def limits(shape="parakeet-tdt-0.6b-v3", free_gb=80, dtype=HALF, one_profile=False, **options):
    config, options = PUBLISHED_SHAPES[shape], EngineOptions(**options)
    live = LiveLayout.of(config, options.max_streams)
    return fit_encoder(
        SimpleNamespace(config=config), options, dtype, free_gb * 10**9, live, one_profile=one_profile
    )


@pytest.mark.parametrize("shape", PUBLISHED_SHAPES)
@pytest.mark.parametrize("dtype", [HALF, np.dtype(np.float32)])
@pytest.mark.parametrize(
    "options",
    [{}, {"max_clip_seconds": 1}, {"max_clip_seconds": 400}, {"batch_seconds": 1}, {"batch_seconds": 1e6}],
)
@pytest.mark.parametrize("one_profile", [False, True])
def test_every_bucket_lies_within_its_profile(shape, dtype, options, one_profile):
    chosen = limits(shape, dtype=dtype, one_profile=one_profile, **options)
    assert not (one_profile and chosen.full_batch)
    for bucket in encoder_buckets(chosen.full_shapes(), chosen.any_batch.rows):
        most = chosen.full_batch if chosen.is_full(bucket) else chosen.any_batch
        assert 1 <= bucket.rows <= most.rows and bucket.samples <= most.samples
        assert chosen.frames(bucket) <= chosen.batch_frames
        extent = chosen.full_batch is not None
        row_bytes = largest_tensor_bytes(chosen.config, most.samples, dtype.itemsize, extent=extent)
        assert most.rows * row_bytes <= MAX_TENSOR_BYTES
    if chosen.full_batch:
        joined = (chosen.batch_frames + chosen.full_batch.rows) * chosen.config.encoder.frame_samples
        assert first_stage_bytes(chosen.config, joined, dtype.itemsize) <= MAX_TENSOR_BYTES


@pytest.mark.parametrize("shape", PUBLISHED_SHAPES)
def test_full_batches_of_all_but_the_shortest_clips_have_the_fixed_size(shape):
    chosen = limits(shape)
    assert [s.samples / 16_000 for s in chosen.full_shapes() if not chosen.is_full(s)] == [1.28, 1.92]


@pytest.mark.parametrize("shape", PUBLISHED_SHAPES)
def test_no_batch_in_fp16_is_larger_than_the_default(shape):
    assert limits(shape, batch_seconds=1e6) == limits(shape)
    assert limits(shape).batch_frames == 8448


def test_batches_shrink_to_the_free_memory_or_the_budget():
    assert limits(memory_gb=6) == limits()
    assert limits(free_gb=4).batch_frames == limits(memory_gb=4).batch_frames < limits().batch_frames


@pytest.mark.parametrize(
    "options",
    [
        {"memory_gb": 2},
        {"memory_gb": 4, "batch_seconds": 600},
        {"shape": "nemotron-speech-streaming-en-0.6b", "max_streams": 20_000},
    ],
)
def test_what_cannot_fit_is_refused_before_anything_is_built(options):
    with pytest.raises(DeviceError, match=r"needs about .* GB"):
        limits(**options)
