"""A long MP3 file that is one whole stream, decoded and resampled in sections on all cores."""

import threading
from array import array
from collections import deque
from collections.abc import Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import IO

import numpy as np

from tachy.audio import mp3_frames
from tachy.audio.conform import SAMPLE_RATE, Block, Converter, Samples
from tachy.audio.encoded import from_bytes
from tachy.audio.signatures import container_of, id3_size
from tachy.audio.sndfile import SndFile
from tachy.system.threads import usable_cores

MIN_BYTES = 2 << 20
SECTION_SECONDS = 60
"""Whole seconds, on which the samples of any rate fall together with those at 16 kHz."""
LEAD_SECONDS, TAIL_SECONDS = 2, 1
"""Converted on either side of a section and dropped, so that the mixer and the resampler have settled."""
RESERVOIR_BYTES = 511
"""A frame's bits may begin this far back, in the bodies of the frames before it."""
STEP_SECONDS = 21
"""Converted at once. Smaller steps take the GIL so often that the threads wait for each other."""
DECODER_DELAY = 529
_SCAN_BYTES, _GUESS_BYTES = 4 << 20, 64 << 10
_XING_FIELDS = (4, 4, 100, 4)
"""The bytes of each, which is there if its bit of the flags is set."""

_ROOM_AHEAD = threading.Semaphore(2 * usable_cores())
"""Sections that are decoded ahead of their readers, over all files together."""


def guessed_seconds(file: IO[bytes], head: bytes, size: int) -> float | None:
    """From the first frames' bit rate. Counting them all holds the GIL for 50 ms an hour."""
    if container_of(head) not in ("id3", "mp3"):
        return None
    first = file.seek(id3_size(head))
    data = file.read(_GUESS_BYTES)
    if container_of(data) != "mp3" or len(starts := mp3_frames.frame_starts(data, data)) < 2:
        return None
    frames = (len(starts) - 1) * (size - first) / starts[-1]
    return frames * mp3_frames.frame_samples(data) / mp3_frames.sample_rate(data)


class LongMp3:
    def __init__(
        self, file: IO[bytes], starts: "array[int]", header: bytes, skipped: int, padding: int
    ) -> None:
        self._file, self._starts, self._skipped = file, starts, skipped
        self._frame_samples, self.rate = mp3_frames.frame_samples(header), mp3_frames.sample_rate(header)
        self._preamble = mp3_frames.preamble_bytes(header)
        self.frames = (len(starts) - 1) * self._frame_samples - skipped - padding

    @classmethod
    def open(cls, file: IO[bytes], head: bytes) -> "LongMp3 | None":
        """None if it is not one, or if anything about the stream is odd."""
        if container_of(head) not in ("id3", "mp3"):
            return None
        starts = array("q", [file.seek(id3_size(head))])
        header = data = file.read(_SCAN_BYTES)
        if container_of(header) != "mp3":
            return None
        while len(found := mp3_frames.frame_starts(data, header)) > 1:
            starts.extend(map(starts[-1].__add__, found[1:]))
            file.seek(starts[-1])
            data = file.read(_SCAN_BYTES)
        if len(starts) < 3 or (
            data and not (data.startswith(b"TAG") and len(data) == mp3_frames.ID3V1_BYTES)
        ):
            return None
        if not (stated := mp3_frames.ENCODER_HEADER.search(header, 0, 64)):
            return cls(file, starts, header, 0, 0)
        if stated[0].startswith(b"VBRI") or int.from_bytes(stated[1]) != len(starts) - 2:
            return None
        # The encoder's own tag follows, and says how much it added at either end.
        flags = header[stated.start() + 7]
        tag = stated.start() + 8 + sum(size for bit, size in enumerate(_XING_FIELDS) if flags >> bit & 1)
        delay, padding = divmod(int.from_bytes(header[tag + 21 : tag + 24]), 1 << 12)
        return cls(file, starts[1:], header, delay + DECODER_DELAY, max(0, padding - DECODER_DELAY))

    def blocks(self, separate: bool) -> Generator[Block, None, int]:
        """At 16 kHz. Returns the frame reached, which is short of `frames` where decoding failed."""
        sections = range(0, self.frames, SECTION_SECONDS * self.rate)
        ahead: deque[Future[Samples | None]] = deque()
        pool = ThreadPoolExecutor(usable_cores(), "tachy-mp3")
        try:
            for number, first in enumerate(sections):
                if ahead:
                    samples = ahead[0].result()
                    ahead.popleft()
                    _ROOM_AHEAD.release()
                else:
                    samples = self._convert(*self._read(first), separate)
                if samples is None:
                    return first
                yield Block(samples, SAMPLE_RATE, trusted=False)
                # Only now, as a reader may want no more than the first block.
                for later in sections[number + 1 + len(ahead) :]:
                    if not _ROOM_AHEAD.acquire(blocking=False):
                        break
                    ahead.append(Future())  # It holds the room, should reading fail.
                    ahead[-1] = pool.submit(self._convert, *self._read(later), separate)
            return self.frames
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            for _ in ahead:
                _ROOM_AHEAD.release()

    def _read(self, first: int) -> tuple[bytes, int, int, int]:
        """A section's MP3 frames, and in samples: what precedes its lead, its lead, and all from there."""
        starts, size = self._starts, self._frame_samples
        begin = max(0, first - LEAD_SECONDS * self.rate)
        end = min(self.frames, first + (SECTION_SECONDS + TAIL_SECONDS) * self.rate)
        low = heard = (begin + self._skipped) // size
        high = -(-(end + self._skipped) // size)
        while low and starts[heard] - starts[low] - (heard - low) * self._preamble < RESERVOIR_BYTES:
            low -= 1
        self._file.seek(starts[low])
        data = bytearray(self._file.read(starts[high] - starts[low]))
        # The frames that only lend their bodies are muted, or the decoder would complain of their lost bits.
        for number in range(heard - low if low else 0):
            start = starts[low + number] - starts[low]
            mp3_frames.mute_frame(data, start, reach=start - number * self._preamble)
        # libsndfile reads no further than its guess from the first frame's size, and never gets to the zeros.
        data = data.ljust((high - low + 1) * (starts[low + 1] - starts[low] + 1), b"\0")
        return bytes(data), begin + self._skipped - low * size, first - begin, end - begin

    def _convert(self, data: bytes, unwanted: int, lead: int, frames: int, separate: bool) -> Samples | None:
        """[samples, channels]."""
        if (file := SndFile.open_any(from_bytes(data))) is None:
            return None
        with closing(file):
            converter, step = Converter(self.rate, file.channels, separate=separate), STEP_SECONDS * self.rate
            parts = []
            if file.read(unwanted) is None:
                return None
            for position in range(0, frames, step):
                if (samples := file.read(min(step, frames - position))) is None:
                    return None
                parts.append(converter.convert(samples, last=position + step >= frames))
        first = lead * SAMPLE_RATE // self.rate
        return np.atleast_2d(np.concatenate(parts, -1))[:, first : first + SECTION_SECONDS * SAMPLE_RATE].T
