"""Samples of any type, rate and channel count -> finite float32 at 16 kHz."""

from typing import Any, NamedTuple

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tachy.audio.errors import AudioError

SAMPLE_RATE = 16_000
MIN_RATE, MAX_RATE = 1_000, 768_000
HEADROOM = 8.0
"""Float audio may pass full scale a little. Far more would overflow a model's arithmetic."""

Samples = NDArray[np.float32]


class Block(NamedTuple):
    """A stretch of a recording at its own rate."""

    samples: Samples
    """[frames, channels]"""
    rate: int
    trusted: bool
    """It was stored as integers, so it is finite and within full scale."""


def block_frames(rate: int, channels: int, seconds: int = 60) -> int:
    """Frames to decode at once: a clip is one block, and no block is large before or after resampling."""
    return max(1, min(seconds * rate, (1 << 22) // channels))


def check_rate(rate: int) -> None:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise AudioError(f"The sample rate is {rate} Hz. Use audio at {MIN_RATE:,} to {MAX_RATE:,} Hz.")


def to_float(samples: NDArray[Any]) -> Samples:
    """Integers are scaled by their type's range. Float32 is returned as it is."""
    if samples.dtype.kind == "f":
        if samples.dtype == np.float32:
            return samples
        with np.errstate(over="ignore", invalid="ignore"):
            return samples.astype(np.float32)
    scaled = np.multiply(samples, np.float32(2.0 ** (1 - 8 * samples.itemsize)), dtype=np.float32)
    if samples.dtype.kind == "u":
        scaled -= 1
    return scaled


def in_range(samples: Samples) -> bool:
    return not samples.size or bool(samples.min() >= -HEADROOM and samples.max() <= HEADROOM)


def repair(samples: Samples) -> Samples:
    """A copy with silence in place of each sample that is not a number or is far past full scale."""
    return np.where(np.abs(samples) <= HEADROOM, samples, np.float32(0))


class Mixer:
    """Averages channels, but first inverts one that would cancel the first channel.

    Polarity is judged on a fixed grid of windows, so the result does not depend on how the input is cut.
    """

    _WINDOWS_A_SECOND = 50
    _OPPOSED = 0.5
    """How negative the correlation over the last second must be."""

    def __init__(self, rate: int, channels: int) -> None:
        self._window = rate // self._WINDOWS_A_SECOND
        self._held = np.empty((0, channels), np.float32)
        self._history = np.zeros((2, channels, self._WINDOWS_A_SECOND - 1))

    def mix(self, samples: Samples, last: bool = False) -> Samples:
        """[frames, channels] -> [frames]. Holds back less than a window, unless `last`."""
        if len(self._held):
            samples = np.concatenate([self._held, samples])
        frames = len(samples) if last else len(samples) - len(samples) % self._window
        self._held = samples[frames:].copy()
        if not frames:
            return np.empty(0, np.float32)
        channels = samples.shape[1]
        planes = np.zeros((channels, frames + -frames % self._window), np.float32)
        planes[:, :frames] = samples[:frames].T
        windows = planes.reshape(channels, -1, self._window)
        mono = windows[0]
        for channel, inverted in zip(windows[1:], self._inverted(windows)[1:], strict=True):
            channel[inverted] *= -1
            mono += channel
        return mono.reshape(-1)[:frames] / np.float32(channels)

    def _inverted(self, windows: Samples) -> NDArray[np.bool_]:
        sums = np.einsum("cwn,wn->cw", windows, windows[0]), np.einsum("cwn,cwn->cw", windows, windows)
        series = np.concatenate([self._history, np.stack(sums)], axis=2)
        self._history = series[:, :, 1 - self._WINDOWS_A_SECOND :].copy()
        cross, energy = sliding_window_view(series, self._WINDOWS_A_SECOND, axis=2).sum(axis=3)
        return cross < -self._OPPOSED * np.sqrt(energy * energy[0])


class Converter:
    """Mixes and resamples a run of blocks that share a rate and a channel count."""

    def __init__(self, rate: int, channels: int, *, separate: bool) -> None:
        check_rate(rate)
        self.form = rate, channels
        self._separate = separate
        self._mixer = Mixer(rate, channels) if channels > 1 and not separate else None
        self._resampler = None
        if rate != SAMPLE_RATE:
            self._resampler = soxr.ResampleStream(rate, SAMPLE_RATE, channels if separate else 1)

    def convert(self, samples: Samples, last: bool = False) -> Samples:
        """[frames, channels] -> [samples], or [channels, samples] if separate."""
        if not self._separate:
            samples = samples[:, 0] if self._mixer is None else self._mixer.mix(samples, last)
        if self._resampler is not None:
            samples = self._resampler.resample_chunk(np.ascontiguousarray(samples), last)
        return np.ascontiguousarray(samples.T)

    def flush(self) -> Samples:
        if self._mixer is None and self._resampler is None:
            return np.empty(0, np.float32)
        return self.convert(np.empty((0, self.form[1]), np.float32), last=True)
