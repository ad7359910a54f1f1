"""What a caller feeds a stream, to float32 samples."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tachy.audio import AudioError
from tachy.audio.conform import to_float
from tachy_engines.backend import Samples

LiveAudio = NDArray[Any] | bytes | bytearray | memoryview

_FLOAT32 = np.dtype(np.float32)


class Messages:
    def __init__(self, slice_samples: int) -> None:
        self._slice_samples = slice_samples
        self._half_sample = b""

    def slices(self, audio: LiveAudio) -> Sequence[Samples]:
        """None is empty, and they may be views of `audio`."""
        if not isinstance(audio, np.ndarray):
            samples = self._from_pcm(audio)
        else:
            samples = audio if audio.ndim == 1 and audio.dtype is _FLOAT32 else _from_array(audio)
        size = self._slice_samples
        if 0 < len(samples) <= size:
            return (samples,)
        return [samples[start : start + size] for start in range(0, len(samples), size)]

    def _from_pcm(self, audio: object) -> Samples:
        if not isinstance(audio, bytes | bytearray | memoryview):
            raise _not_live_audio()
        data = self._half_sample + bytes(audio)
        self._half_sample = data[len(data) & ~1 :]
        return to_float(np.frombuffer(data, "<i2", len(data) // 2))


def _from_array(audio: NDArray[Any]) -> Samples:
    mono = audio.ndim == 1 or (audio.ndim == 2 and 1 in audio.shape)
    if not mono or audio.dtype.kind not in "fiu":
        raise _not_live_audio()
    return to_float(audio.reshape(-1))


def _not_live_audio() -> AudioError:
    return AudioError("A stream takes mono audio at 16 kHz: a flat NumPy array, or bytes of 16-bit PCM.")
