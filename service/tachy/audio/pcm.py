"""Raw samples that arrive in messages of any size."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from tachy.audio.conform import SAMPLE_RATE, Mixer, Samples, check_rate, in_range, repair, to_float
from tachy.audio.errors import AudioError

MAX_CHANNELS = 64
_S16_SCALE = np.float32(2.0**-15)


class LiveDecoder(Protocol):
    """Bytes in, mono float32 at 16 kHz out. The samples do not depend on where the bytes were cut."""

    warnings: list[str]

    def feed(self, data: bytes) -> Samples:
        """The samples that `data` completes, which may be none."""

    def finish(self) -> Samples:
        """End the stream, and return the few samples that were held back."""

    def close(self) -> None:
        """Give up the stream."""


def no_samples() -> Samples:
    return np.empty(0, np.float32)


def _g711_tables() -> tuple[Samples, Samples]:
    """ITU-T G.711: a sign, a 3-bit segment and a 4-bit step, stored with some bits inverted."""
    code = np.arange(256) ^ 0xFF
    mu_law = ((((code & 15) << 3) + 132 << (code >> 4 & 7)) - 132) * np.where(code & 128, -1, 1)
    code = np.arange(256) ^ 0x55
    segment, step = code >> 4 & 7, ((code & 15) << 4) + 8
    a_law = np.where(segment, step + 256 << np.maximum(segment - 1, 0), step) * np.where(code & 128, 1, -1)
    return to_float(mu_law.astype(np.int16)), to_float(a_law.astype(np.int16))


def _s24(data: bytes) -> NDArray[Any]:
    widened = np.zeros((len(data) // 3, 4), np.uint8)
    widened[:, 1:] = np.frombuffer(data, np.uint8).reshape(-1, 3)
    return widened.view("<i4")[:, 0]


_MU_LAW, _A_LAW = _g711_tables()
_ENCODINGS: dict[str, tuple[int, Callable[[bytes], Samples]]] = {
    "s16": (2, lambda data: np.frombuffer(data, "<i2") * _S16_SCALE),
    "s24": (3, lambda data: to_float(_s24(data))),
    "s32": (4, lambda data: to_float(np.frombuffer(data, "<i4"))),
    "u8": (1, lambda data: to_float(np.frombuffer(data, np.uint8))),
    "f32": (4, lambda data: np.frombuffer(data, "<f4").astype(np.float32)),
    "mulaw": (1, lambda data: _MU_LAW.take(np.frombuffer(data, np.uint8))),
    "alaw": (1, lambda data: _A_LAW.take(np.frombuffer(data, np.uint8))),
}
ENCODINGS = tuple(_ENCODINGS)


class LiveConverter:
    """Mixes and resamples with little delay.

    soxr, which files use, holds up to 115 ms of 8 kHz audio back. FFmpeg's resampler holds 2 ms.
    """

    def __init__(self, rate: int, channels: int) -> None:
        check_rate(rate)
        if not 1 <= channels <= MAX_CHANNELS:
            raise AudioError(f"The audio has {channels} channels. Use 1 to {MAX_CHANNELS}.")
        self.form = self._rate, self._channels = rate, channels
        self._mixer = Mixer(rate, channels) if channels > 1 else None
        self._resampler = None
        if rate != SAMPLE_RATE:
            import av

            self._frame_from = av.AudioFrame.from_ndarray
            self._resampler = av.AudioResampler(rate=SAMPLE_RATE, threads=1)

    def convert(self, interleaved: Samples, last: bool = False) -> Samples:
        mono = interleaved
        if self._mixer is not None:
            mono = self._mixer.mix(interleaved.reshape(-1, self._channels), last)
        if self._resampler is None:
            return mono
        frames = []
        if len(mono):
            frame = self._frame_from(np.ascontiguousarray(mono)[None], "flt", "mono")
            frame.sample_rate = self._rate
            frames += self._resampler.resample(frame)
        if last:
            frames += self._resampler.resample(None)
        parts = [to_float(frame.to_ndarray()[0]) for frame in frames]
        return np.concatenate(parts) if parts else no_samples()


def finite(samples: Samples, warnings: list[str]) -> Samples:
    if in_range(samples):
        return samples
    warning = "Some samples are not numbers, or are far past full scale. They were silenced."
    if warning not in warnings:
        warnings.append(warning)
    return repair(samples)


class PcmDecoder:
    """A `LiveDecoder` for little-endian, interleaved samples in one of `ENCODINGS`."""

    def __init__(self, encoding: str = "s16", sample_rate: int = SAMPLE_RATE, channels: int = 1) -> None:
        if encoding not in _ENCODINGS:
            raise AudioError(f"Unknown encoding {encoding!r}. Use one of {', '.join(ENCODINGS)}.")
        self.warnings: list[str] = []
        self._converter = LiveConverter(sample_rate, channels)
        width, self._unpack = _ENCODINGS[encoding]
        self._frame_bytes = width * channels
        self._is_float = encoding == "f32"
        self._partial = b""

    def feed(self, data: bytes) -> Samples:
        if self._partial:
            data, self._partial = self._partial + data, b""
        if extra := len(data) % self._frame_bytes:
            data, self._partial = data[:-extra], bytes(data[-extra:])
        samples = self._unpack(data)
        if self._is_float:
            samples = finite(samples, self.warnings)
        return self._converter.convert(samples)

    def finish(self) -> Samples:
        """The decoder may be fed again afterwards, as after the commit of a turn."""
        samples = self._converter.convert(no_samples(), last=True)
        self._converter = LiveConverter(*self._converter.form)
        return samples

    def close(self) -> None:
        pass
