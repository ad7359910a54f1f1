"""Changing a voice's pitch for training."""

import numpy as np
import pytest
import torch
from scipy.signal import lfilter

from tachy_engines.training.speakers.pitch import repitched

RATE, FORMANT = 16_000, 700


def vowel(period, length=2 * RATE):
    """Pulses through one resonance."""
    pulses = np.arange(length) % period == 0
    return lfilter([1], [1, -2 * 0.96 * np.cos(2 * np.pi * FORMANT / RATE), 0.96**2], pulses).astype(
        "float32"
    )


def shifted(samples, *ratios):
    return repitched(torch.tensor(samples)[None], torch.tensor([ratios]))[0].numpy()


def period_of(samples, shortest, longest):
    samples = samples - samples.mean()
    return shortest + np.argmax([samples[lag:] @ samples[:-lag] for lag in range(shortest, longest)])


@pytest.mark.parametrize("period", [80, 160])
def test_each_part_gets_its_pitch_and_keeps_its_formant(period):
    for part, ratio in zip(np.split(shifted(vowel(period), 1.25, 0.8), 2), (1.25, 0.8), strict=True):
        assert period_of(part, 50, 240) == pytest.approx(period / ratio, abs=1)
        assert period_of(part, 12, 35) == pytest.approx(RATE / FORMANT, abs=1)


@pytest.mark.parametrize("length", [1280, 16_001])
def test_a_ratio_of_one_and_silence_are_left_alone(length):
    np.testing.assert_allclose(shifted(vowel(100, length), 1.0), vowel(100, length), atol=1e-4)
    assert not shifted(np.zeros(length, np.float32), 9.0).any()
