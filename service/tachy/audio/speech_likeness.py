"""Whether a few seconds of sound behave like speech. Nearly all of clear speech passes each test."""

import numpy as np
from numpy.typing import NDArray

from tachy.audio.levels import ranked
from tachy_engines.backend import Samples
from tachy_engines.config import SAMPLE_RATE

MIN_SWING_DB = 3.0
MIN_SYLLABLES_A_SECOND = 1.3
MIN_TIMBRE_SWING_DB = 3.5
MIN_VOICED_SHARE = 0.33
HELD_NOTE_LIKENESS = 0.9
"""Between the autocorrelations of frames 80 ms apart."""

_FRAME = SAMPLE_RATE // 50
_WINDOW = np.hanning(_FRAME).astype(np.float32)
_BAND_EDGES = np.array([100, 400, 800, 1500, 2500, 3500]) * _FRAME // SAMPLE_RATE
"""They lie within a telephone's range."""
_SYLLABLE_FRAMES = 21
_PITCH_FRAME = 2 * _FRAME
_PADDED_PITCH_FRAME = 1024
_SHORTEST_PERIOD, _LONGEST_PERIOD = SAMPLE_RATE // 400, SAMPLE_RATE // 70


def is_speech_like(samples: Samples) -> bool:
    """Its level swings at the pace of syllables, its timbre keeps changing, and its pitch moves."""
    if len(samples) < _SYLLABLE_FRAMES * _FRAME:
        return False
    spectra = np.abs(np.fft.rfft(_frames(samples, _FRAME) * _WINDOW)[:, : _BAND_EDGES[-1]]) ** 2
    bands = _smoothed(np.add.reduceat(spectra, _BAND_EDGES[:-1], axis=1, dtype=np.float64), 3) + 1e-20
    powers = bands.sum(axis=1)
    loud = ranked(powers, 0.9)
    levels = 10 * np.log10(powers + loud / 1000)
    swings = levels - _smoothed(levels, _SYLLABLE_FRAMES)
    syllables = np.count_nonzero(np.diff(np.sign(swings[np.abs(swings) > MIN_SWING_DB / 2])) > 0)
    if swings.std() < MIN_SWING_DB or syllables < MIN_SYLLABLES_A_SECOND * len(samples) / SAMPLE_RATE:
        return False
    timbres = 10 * np.log10(bands[powers > loud / 30])
    timbres -= timbres.mean(axis=1, keepdims=True)
    return bool(timbres.std(axis=0).mean() >= MIN_TIMBRE_SWING_DB and _has_moving_pitch(samples))


def _has_moving_pitch(samples: Samples) -> bool:
    """A voice glides, where an instrument holds its notes. It goes by the louder frames."""
    frames = _frames(samples, _PITCH_FRAME)
    powers = np.einsum("ij,ij->i", frames, frames)
    spectra = np.fft.rfft(frames[powers > ranked(powers, 0.9) / 30], _PADDED_PITCH_FRAME)
    by_lag = np.fft.irfft(spectra * spectra.conj())[:, :_LONGEST_PERIOD]
    shapes = by_lag[:, _SHORTEST_PERIOD:]
    shapes = shapes / np.linalg.norm(shapes, axis=1, keepdims=True).clip(1e-30)
    held = np.einsum("ij,ij->i", shapes[2:], shapes[:-2]) > HELD_NOTE_LIKENESS
    return bool(_count_voiced(by_lag) > MIN_VOICED_SHARE * len(by_lag) and 2 * held.sum() < len(held))


def _count_voiced(by_lag: NDArray[np.floating]) -> int:
    """Of frames' autocorrelations. Rumble has no dip before its peak, and a cry or a bark peaks sooner."""
    dipped = np.minimum.accumulate(by_lag, axis=1) < 0
    peaks = np.where(dipped, by_lag / (1 - np.arange(_LONGEST_PERIOD) / _PITCH_FRAME), 0)
    shrill, spoken = peaks[:, :_SHORTEST_PERIOD].max(axis=1), peaks[:, _SHORTEST_PERIOD:].max(axis=1)
    return int(np.count_nonzero((spoken > 0.55 * by_lag[:, 0]) & (shrill < 0.95 * spoken)))


def _frames(samples: Samples, size: int) -> Samples:
    frames = samples[: len(samples) // size * size].reshape(-1, size)
    centred: Samples = frames - frames.mean(axis=1, keepdims=True)
    return centred


def _smoothed(values: NDArray[np.float64], width: int) -> NDArray[np.float64]:
    """Along the first axis, with the values at its ends repeated."""
    nearby = np.arange(len(values))[:, None] + np.arange(width) - width // 2
    smooth: NDArray[np.float64] = values.take(nearby, axis=0, mode="clip").sum(axis=1) / width
    return smooth
