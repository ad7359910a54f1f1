"""The packed encoder's kernels and stages against the fp32 graphs on the CPU."""

from dataclasses import replace

import numpy as np
import pytest

from seeding.weights import seeded_checkpoint
from support.speaker_heads import with_head
from support.tiny_models import CACHE_AWARE, CONFORMER, TDT, babble, opened, relative_error
from tachy_engines.backend import Clip, VoicedTokens
from tachy_engines.config import MelConfig, ModelConfig
from tachy_engines.cpu.encoder import CpuEncoder
from tachy_engines.options import EngineOptions

pytestmark = pytest.mark.gpu

ENCODERS = {
    "wide heads": replace(CONFORMER, width=256, layers=3),
    "cache-aware": CACHE_AWARE,
    "two stages and a band of attention": replace(
        CONFORMER,
        mel=MelConfig(bands=44, normalize=True, window_size=320),
        width=192,
        heads=3,
        subsampling_stages=2,
        conv_context=(5, 1),
        contexts=((9, 4),),
    ),
}
LIMITS = {"max_clip_seconds": 12, "batch_seconds": 130}
LENGTHS = [9000, 100, 190_001, 1400, 170, 41_000, 0, 81_920, 82_080]


@pytest.fixture(scope="module", params=ENCODERS)
def model(request, tmp_path_factory):
    checkpoint = seeded_checkpoint(ModelConfig(ENCODERS[request.param], TDT), seed=1)
    return with_head(checkpoint, tmp_path_factory.mktemp("packed") / "model")


@pytest.fixture(scope="module")
def backend(model):
    with opened(model, "cuda", precision="fp16", **LIMITS) as backend:
        assert backend.packing
        yield backend


def encoded(backend, model, clips):
    step = backend.step(clips)
    step.result()
    counts = [model.config.encoder.frames(len(clip.samples)) for clip in clips]
    return {row: backend.read_encoded(step, count, row) for row, count in enumerate(counts) if count}


@pytest.mark.parametrize("repeats", [1, 4])
def test_clips_of_any_lengths_equal_the_cpus(model, backend, repeats):
    random, prompts = np.random.default_rng(repeats), max(model.config.encoder.prompt_count, 1)
    clips = [Clip(babble(random, n), prompt=row % prompts) for row, n in enumerate(LENGTHS * repeats)]
    expected = CpuEncoder(model, EngineOptions(**LIMITS)).encode(clips)
    for row, actual in encoded(backend, model, clips).items():
        assert relative_error(actual, expected[row]) < 0.01


def test_a_clip_has_no_effect_on_its_neighbours(model, backend):
    random = np.random.default_rng(5)
    clips = [Clip(babble(random, length)) for length in (30_000, 20_000, 50_000)]
    before = encoded(backend, model, clips)
    clips[1] = Clip(np.full(20_000, np.nan, np.float32))
    after = encoded(backend, model, clips)
    assert not np.array_equal(before[1], after[1])
    assert np.array_equal(before[0], after[0]) and np.array_equal(before[2], after[2])


@pytest.mark.parametrize("precision", ["fp16", "fp32"])
def test_only_the_clips_that_ask_get_their_voices(model, precision):
    random = np.random.default_rng(6)
    clips = [Clip(babble(random, 20_000 + 9000 * row), voices=row % 2 == 1) for row in range(5)]
    with opened(model, "cpu", **LIMITS) as cpu, opened(model, "cuda", precision=precision, **LIMITS) as gpu:
        steps = [gpu.step(clips), gpu.step(clips[::-1])]
        results = zip(
            clips, cpu.step(clips).result(), steps[0].result(), steps[1].result()[::-1], strict=True
        )
        for clip, expected, *answers in results:
            for tokens in answers:
                assert isinstance(tokens, VoicedTokens) == clip.voices
                if clip.voices:
                    assert relative_error(np.float32(tokens.voices), np.float32(expected.voices)) < 0.01
