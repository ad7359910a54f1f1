"""Picks the decoder for a recording by its content, and gives its blocks at their own rate."""

from collections.abc import Callable, Generator
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from tachy.audio import long_mp3
from tachy.audio.conform import SAMPLE_RATE, Block, block_frames, to_float
from tachy.audio.encoded import Encoded
from tachy.audio.errors import AudioError
from tachy.audio.signatures import container_of
from tachy.audio.sndfile import SndFile
from tachy.audio.tracks import TrackChoice

_ARRAY_BLOCK_SECONDS = 240
"""Long, because a piece within one block is a view of the array, and one across two is a copy."""
_MAX_ARRAY_CHANNELS = 32
_BARE_HEADER_BYTES = 44
_SLACK_BYTES = 4096
_UNSET_SIZES = 0x7FFF_0000
"""Programs that write a WAV to a pipe put 0, or a size above this, in its header."""


class BlockConsumer(Protocol):
    """What a decoder needs of the reader that it serves."""

    duration: float | None
    """How much is wanted. Decoding may run on past it."""
    track: TrackChoice
    separate: bool

    def warn(self, message: str) -> None: ...

    def expect(self, seconds: float | None, exact: bool) -> None:
        """The length of the whole recording, as its header gives it."""

    def foresee(self, seconds: float | None) -> None:
        """A guess at that length, where finding it is slow."""


def array_blocks(array: NDArray[Any], start: float, consumer: BlockConsumer) -> Generator[Block, None, None]:
    consumer.track.check_single()
    if array.dtype.kind not in "fiu":
        raise AudioError(f"The array holds {array.dtype}. Use floats within ±1, or integers.")
    if array.ndim == 1 or not array.size:
        array = array.reshape(-1, 1)
    if array.ndim != 2 or min(array.shape) > _MAX_ARRAY_CHANNELS:
        raise AudioError(f"The array has shape {array.shape}. Use [samples] or [samples, channels].")
    if 0 < array.shape[0] < array.shape[1]:
        array = array.T
    if array.dtype.kind != "f" and array.itemsize == 8 and array.size:
        # No audio has 64 bits: this is a list of 16-bit or 32-bit values that NumPy has widened.
        array = array.astype(np.int16 if array.min() >= -(1 << 15) and array.max() < 1 << 15 else np.int32)
    consumer.expect(len(array) / SAMPLE_RATE, exact=True)
    step = block_frames(SAMPLE_RATE, array.shape[1], _ARRAY_BLOCK_SECONDS)
    for position in range(round(start * SAMPLE_RATE), len(array), step):
        yield Block(to_float(array[position : position + step]), SAMPLE_RATE, array.dtype.kind != "f")


def encoded_blocks(encoded: Encoded, start: float, consumer: BlockConsumer) -> Generator[Block, None, None]:
    if not encoded.head:
        raise AudioError("The file is empty. Check that it was written or sent in full.")
    overlong = _outgrew_header(encoded, consumer.warn)
    lossless = None if overlong else SndFile.open(encoded)
    if not (lossless or start) and encoded.size() >= long_mp3.MIN_BYTES:
        with encoded.file() as raw:
            if seconds := long_mp3.guessed_seconds(raw, encoded.head, encoded.size()):
                consumer.foresee(seconds)
            if mp3 := long_mp3.LongMp3.open(raw, encoded.head):
                consumer.track.check_single()
                consumer.expect(mp3.frames / mp3.rate, exact=True)
                if (reached := (yield from mp3.blocks(consumer.separate))) == mp3.frames:
                    return
                start = reached / mp3.rate
    if file := lossless or (None if start else SndFile.open_compressed(encoded)):
        try:
            consumer.track.check_single()
            consumer.expect(file.frames / file.rate, exact=True)
            first, duration = min(round(start * file.rate), file.frames), consumer.duration
            stop = file.frames if duration is None else min(first + round(duration * file.rate), file.frames)
            reached = yield from file.blocks(first, stop)
        finally:
            file.close()
        if reached == stop:
            return
        start = reached / file.rate
        if lossless and (reached > first or not first):
            consumer.warn("The audio is damaged in places. What could be decoded was used.")

    # PyAV is slow to import, and WAV and FLAC seldom need it.
    from tachy.audio.ffmpeg import Track, open_container

    options = {"ignore_length": "1"} if overlong else {}
    with encoded.file() as raw, open_container(raw, **options) as container:
        track = Track(container, consumer.track, consumer.warn)
        consumer.expect(track.expected_seconds, exact=False)
        yield from track.blocks(start)


def _outgrew_header(encoded: Encoded, warn: Callable[[str], None]) -> bool:
    """Whether a WAV goes on past its stated size, as when its recorder died. Warns of a cut-off one."""
    container = container_of(encoded.head)
    if container not in ("wav", "rifx", "aiff"):
        return False
    stated = int.from_bytes(encoded.head[4:8], "little" if container == "wav" else "big") + 8
    size = encoded.size()
    if size + _SLACK_BYTES < stated < _UNSET_SIZES:
        warn(f"The file is cut off: it has {size:,} of its {stated:,} bytes.")
    if container != "wav" or not _BARE_HEADER_BYTES < stated < size - _SLACK_BYTES:
        return False
    with encoded.file() as file:
        file.seek(stated)
        if file.read(5).lstrip(b"\0").upper().startswith((b"ID3", b"TAG", b"LIST", b"APE")):
            return False
    warn("The file is longer than its header says. All of it was used.")
    return True
