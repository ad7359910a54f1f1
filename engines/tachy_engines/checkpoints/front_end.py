"""The window and the mel bank, for formats that do not store them."""

import numpy as np
from numpy.typing import NDArray

from tachy_engines.checkpoints.layout import MEL_BANK, WINDOW
from tachy_engines.config import SAMPLE_RATE, MelConfig

# Slaney's scale is linear up to 1 kHz, which is 15 mels, and logarithmic above.
_KNEE_HERTZ = 1000.0
_KNEE_MELS = 15.0
_LOG_STEP = np.log(6.4) / 27


def front_end_weights(mel: MelConfig) -> dict[str, NDArray[np.float32]]:
    window = np.hanning(mel.window_size)
    return {WINDOW: window.astype(np.float32), MEL_BANK: _slaney_bank(mel)[None].astype(np.float32)}


def _slaney_bank(mel: MelConfig) -> NDArray[np.float64]:
    """Triangles of equal area, evenly spaced in mels from 0 Hz to half the sample rate."""
    mels = np.linspace(0, _KNEE_MELS + np.log(SAMPLE_RATE / 2 / _KNEE_HERTZ) / _LOG_STEP, mel.bands + 2)
    edges = _KNEE_HERTZ * np.where(
        mels < _KNEE_MELS, mels / _KNEE_MELS, np.exp(_LOG_STEP * (mels - _KNEE_MELS))
    )
    low, centre, high = edges[:-2, None], edges[1:-1, None], edges[2:, None]
    hertz = np.fft.rfftfreq(mel.fft_size, 1 / SAMPLE_RATE)
    triangles = np.minimum((hertz - low) / (centre - low), (high - hertz) / (high - centre))
    return np.maximum(triangles, 0) * 2 / (high - low)
