"""One recording as blocks of float32 at 16 kHz, in bounded memory."""

import math
import os
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import IO, Any, Self

import numpy as np
from numpy.typing import NDArray

from tachy.audio import encoded
from tachy.audio.conform import HEADROOM, SAMPLE_RATE, Block, Converter, Samples, in_range, repair
from tachy.audio.decode import array_blocks, encoded_blocks
from tachy.audio.errors import NO_LIMITS, AudioError, AudioLimits
from tachy.audio.tracks import ANY_TRACK, TrackChoice
from tachy.system.faults import machine_fault

MAX_SEPARATE_CHANNELS = 32
_MAX_POSITION_SECONDS = 1e9
_ROUNDING_SECONDS = 0.5


@dataclass(frozen=True)
class Excerpt:
    """A part of a file, in seconds. Without a duration it runs to the end."""

    path: str | os.PathLike[str]
    offset: float = 0.0
    duration: float | None = None


class ListedFile(Excerpt):
    """A file's start. If the duration is just the file's length, rounded, then it is the whole file."""


AudioSource = str | os.PathLike[str] | Excerpt | bytes | bytearray | memoryview | IO[bytes] | NDArray[Any]


class AudioReader:
    """Iterate once for the blocks: [samples], or [channels, samples] if separate. None is empty.

    Nothing is opened until the first block is asked for, so that is where `AudioError` is raised.
    A block may be a view of the caller's array: do not write to it.
    """

    def __init__(
        self,
        source: AudioSource,
        limits: AudioLimits = NO_LIMITS,
        *,
        separate: bool = False,
        track: TrackChoice = ANY_TRACK,
    ) -> None:
        """`source` is a path, a file's bytes, a binary file, or an array at 16 kHz."""
        offset, duration = (source.offset, source.duration) if isinstance(source, Excerpt) else (0.0, None)
        for name, value in (("offset", offset), ("duration", duration)):
            if value is not None and not 0 <= value < _MAX_POSITION_SECONDS:
                raise AudioError(f"The {name} is {value}. Use seconds, zero or more.")
        self.track = track
        self.warnings: list[str] = []
        self.samples = 0
        """Given so far, in each channel."""
        self.expected_seconds: float | None = None
        """The length that the header promises, if any. Known from the first block on."""
        self.on_length: Callable[[float], None] | None = None
        """Called once with a rough length, before anything is decoded. What it raises ends the reading."""
        self._limits, self._offset, self.duration, self.separate = limits, offset, duration, separate
        self._gain = 1.0
        self._rounded = isinstance(source, ListedFile)
        self._blocks = self._read(source.path if isinstance(source, Excerpt) else source)

    @property
    def seconds(self) -> float:
        return self.samples / SAMPLE_RATE

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Samples]:
        return self._blocks

    def close(self) -> None:
        self._blocks.close()

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def expect(self, seconds: float | None, exact: bool) -> None:
        if seconds is not None:
            if self._rounded and self.duration and abs(seconds - self.duration) <= _ROUNDING_SECONDS:
                self.duration, self._rounded = seconds + _ROUNDING_SECONDS, False
            self.expected_seconds = self._wanted_of(seconds)
            if exact:
                self._limits.check_seconds(self.expected_seconds)
        self.foresee(seconds)

    def foresee(self, seconds: float | None) -> None:
        on_length, self.on_length = self.on_length, None  # A second decoder may take over halfway.
        if on_length and seconds is not None:
            on_length(self._wanted_of(seconds))

    def _wanted_of(self, seconds: float) -> float:
        return min(max(0.0, seconds - self._offset), self.duration or math.inf)

    def _read(self, source: AudioSource) -> Generator[Samples, None, None]:
        blocks = self._decode(source)
        try:
            for samples in self._convert(blocks):
                if samples.size:
                    self.samples += samples.shape[-1]
                    yield samples
        except OSError as error:
            unreadable = AudioError(f"The audio cannot be read: {error.strerror or error}.")
            raise machine_fault(error) or unreadable from None
        finally:
            blocks.close()
        if self._offset and not self.samples and self.duration != 0:
            raise AudioError(f"The audio ends before the offset of {self._offset:g} s. Check the offset.")

    def _decode(self, source: Any) -> Generator[Block, None, None]:
        if isinstance(source, str | os.PathLike):
            data = encoded.from_path(os.fspath(source), self._limits)
        elif isinstance(source, bytes | bytearray | memoryview):
            data = encoded.from_bytes(source)
        elif hasattr(source, "read"):
            data = encoded.from_file(source, self._limits)
        elif hasattr(source, "__array__"):
            yield from array_blocks(np.asarray(source), self._offset, self)
            return
        else:
            raise AudioError(
                f"A {type(source).__name__} is not audio. "
                "Use a path, a file's bytes, a binary file or a NumPy array at 16 kHz."
            )
        try:
            if self._limits.max_bytes is not None:
                self._limits.check_bytes(data.size())
            yield from encoded_blocks(data, self._offset, self)
        finally:
            data.close()

    def _convert(self, blocks: Iterator[Block]) -> Iterator[Samples]:
        converter: Converter | None = None
        seconds, channels = 0.0, 0
        for samples, rate, trusted in blocks:
            left = math.inf if self.duration is None else round((self.duration - seconds) * rate)
            samples = samples[: int(min(max(left, 0), len(samples)))]
            seconds += len(samples) / rate
            self._limits.check_seconds(seconds - 1e-6)
            if not trusted:
                samples = self._tame(samples)
            if self.separate:
                channels = channels or samples.shape[1]
                samples = self._with_channels(samples, channels)
            if converter is None or converter.form != (rate, samples.shape[1]):
                if converter is not None:
                    yield converter.flush()
                converter = Converter(rate, samples.shape[1], separate=self.separate)
            yield converter.convert(samples)
            if len(samples) >= left:
                break
        if converter is not None:
            yield converter.flush()

    def _tame(self, samples: Samples) -> Samples:
        if self._gain != 1:
            samples = samples * np.float32(self._gain)
        if in_range(samples):
            return samples
        size = np.abs(samples[np.isfinite(samples)])
        if self._gain == 1 and np.count_nonzero(size > HEADROOM) > 0.1 * np.count_nonzero(size):
            peak = np.quantile(size, 0.999)
            self._gain = next((2.0**-bits for bits in (15, 23) if peak <= 2.0**bits), 2.0**-31)
            self.warn("The samples are floats on an integer's scale. They were scaled to ±1.")
            return self._tame(samples)
        self.warn("Some samples are not numbers, or are far past full scale. They were silenced.")
        return repair(samples)

    def _with_channels(self, samples: Samples, channels: int) -> Samples:
        if channels > MAX_SEPARATE_CHANNELS:
            raise AudioError(
                f"The audio has {channels} channels, and {MAX_SEPARATE_CHANNELS} at most can be kept apart. "
                "Mix them instead."
            )
        if samples.shape[1] == channels:
            return samples
        self.warn("The number of channels changes. From there on, their mix is in the first channel.")
        padded = np.zeros((len(samples), channels), np.float32)
        padded[:, 0] = samples.mean(axis=1)
        return padded


open_audio = AudioReader


def read_audio(source: AudioSource, limits: AudioLimits = NO_LIMITS) -> Samples:
    """A whole recording in mono, for one that is known to fit in memory."""
    with open_audio(source, limits) as audio:
        blocks = list(audio)
    return blocks[0] if len(blocks) == 1 else np.concatenate([np.empty(0, np.float32), *blocks])
