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


def limits(
    shape="parakeet-tdt-0.6b-v3",
    free_gb=80,
    dtype=HALF,
    one_profile=False,
    portable=False,
    scratch_bytes=None,
    **options,
):
    config, options = PUBLISHED_SHAPES[shape], EngineOptions(**options)
    live = LiveLayout.of(config, options.max_streams)
    return fit_encoder(
        SimpleNamespace(config=config),
        options,
        dtype,
        free_gb * 10**9,
        live,
        one_profile=one_profile,
        portable=portable,
        scratch_bytes=scratch_bytes,
    )


@pytest.mark.parametrize("shape", PUBLISHED_SHAPES)
@pytest.mark.parametrize("dtype", [HALF, np.dtype(np.float32)])
@pytest.mark.parametrize(
    "options",
    [{}, {"max_clip_seconds": 1}, {"max_clip_seconds": 400}, {"batch_seconds": 1}, {"batch_seconds": 1e6}],
)
@pytest.mark.parametrize("one_profile", [False, True])
@pytest.mark.parametrize("portable", [False, True])
def test_every_bucket_lies_within_its_profile(shape, dtype, options, one_profile, portable):
    chosen = limits(shape, dtype=dtype, one_profile=one_profile, portable=portable, **options)
    assert not one_profile or (len(chosen.general), chosen.full_batch) == (1, None)
    if portable:
        assert chosen.full_batch is None and set(chosen.general) <= set(encoder_buckets(chosen))
    for bucket in encoder_buckets(chosen):
        most = [*chosen.general, chosen.full_batch][chosen.profile(bucket)]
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


def test_a_card_of_8_gb_takes_whole_batches_of_the_default_model():
    chosen = limits(free_gb=7, portable=True)
    assert chosen.batch_frames == 8448
    assert [(rows, samples / 16_000) for rows, samples in chosen.general] == [
        (96, 7.04),
        (39, 17.28),
        (16, 40.32),
    ]


def test_batches_shrink_until_the_plans_own_figure_fits():
    asked = []

    def greedy_plan(chosen):
        asked.append(chosen.batch_frames)
        return chosen.batch_frames * 1_500_000

    assert limits(free_gb=8, portable=True, scratch_bytes=greedy_plan).batch_frames == 2112
    assert asked == [8448, 4224, 2112]
    with pytest.raises(DeviceError, match=r"needs about 15\.4 GB"):
        limits(free_gb=8, portable=True, scratch_bytes=greedy_plan, batch_seconds=675.84)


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
