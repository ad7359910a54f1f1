"""Small seeded models of each kind, and sounds to give them."""

from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np

from seeding.weights import seeded_checkpoint
from tachy_engines.backend import Clip
from tachy_engines.checkpoints.assembly import assemble
from tachy_engines.config import ConformerConfig, HeadConfig, MelConfig, ModelConfig, Wav2Vec2Config
from tachy_engines.cpu.encoder import CpuEncoder
from tachy_engines.devices import open_backend, resolve_devices
from tachy_engines.options import EngineOptions

CONFORMER = ConformerConfig(
    MelConfig(bands=32, normalize=True),
    layers=2,
    width=32,
    heads=2,
    feed_forward_width=64,
    subsampling_channels=8,
    linear_bias=True,
    scale_input=True,
)
CACHE_AWARE = replace(
    CONFORMER,
    mel=MelConfig(bands=32, normalize=False),
    causal_subsampling=True,
    conv_context=(8, 0),
    conv_norm="layer",
    contexts=((6, 2), (6, 0)),
    chunked_attention=True,
    prompt_count=4,
    prompts={"auto": 3, "en": 1},
)
WAV2VEC2 = Wav2Vec2Config(
    layers=1,
    width=32,
    heads=2,
    feed_forward_width=64,
    conv_channels=16,
    position_kernel=16,
    position_groups=2,
    adapter_width=16,
)
RNNT = HeadConfig(blank=40, predictor_width=16, predictor_layers=2, joint_width=24, max_symbols=3)
TDT = replace(RNNT, durations=(0, 1, 2, 4))
CONFIGS = {
    "rnnt": ModelConfig(CONFORMER, RNNT),
    "tdt": ModelConfig(CONFORMER, TDT),
    "wav2vec2": ModelConfig(WAV2VEC2, replace(RNNT, predictor_layers=1)),
    "cache-aware": ModelConfig(CACHE_AWARE, TDT),
}
OPTIONS = EngineOptions(precision="fp32", max_clip_seconds=2.56, batch_seconds=16, threads=1, max_streams=6)
LONGEST = 40_960
BLANK_BIAS = {"rnnt": 7, "tdt": 6, "wav2vec2": 7, "cache-aware": 6}


def relative_error(actual, expected):
    """The error's norm, over the expected norm."""
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def with_weights(checkpoint, changes):
    weights = {**checkpoint.weights, **{name: np.float32(value) for name, value in changes.items()}}
    return assemble(checkpoint.name, checkpoint.config, weights, checkpoint.vocabulary)


def tiny_model(kind, blank_bias=None):
    """By default blanks, single tokens and frames at the symbol cap are all common."""
    checkpoint = seeded_checkpoint(CONFIGS[kind], seed=3)
    weights = checkpoint.weights
    # Most of a seeded encoder's output is the same in every frame. Take that out, so the sound decides.
    (encoded,) = CpuEncoder(checkpoint, OPTIONS).encode([Clip(babble(np.random.default_rng(0), LONGEST))])
    gain = round(2 / float(encoded.std(axis=0).mean()), 1)
    bias = weights["joint.out.bias"].copy()
    bias[checkpoint.config.head.blank] = BLANK_BIAS[kind] if blank_bias is None else blank_bias
    changes = {
        "joint.enc.weight": weights["joint.enc.weight"] * gain,
        "joint.enc.bias": (weights["joint.enc.bias"] - encoded.mean(axis=0).round(1)) * gain,
        "joint.out.bias": bias,
    }
    return with_weights(checkpoint, changes)


@contextmanager
def opened(checkpoint, device, **changes):
    (name,) = resolve_devices(device)
    with closing(open_backend(checkpoint, name, replace(OPTIONS, **changes))) as backend:
        yield backend


def babble(random, samples):
    """Tones and hiss that change every few hundredths of a second."""
    steps = samples // 800 + 1
    pitch, loudness = (
        np.repeat(random.uniform(*span, steps), 800)[:samples] for span in [(100, 6000), (0, 1)]
    )
    tone = np.sin(np.cumsum(2 * np.pi * pitch / 16_000))
    return (
        0.3 * loudness**2 * (tone + random.normal(0, 0.2, samples)) + random.normal(0, 0.003, samples)
    ).astype(np.float32)
