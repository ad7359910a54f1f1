"""Uncompressed formats, FLAC and intact MP3 and Ogg, through libsndfile.

This calls the library that `soundfile` has loaded, not its `SoundFile` class. The class opens files under
one lock, seeks after each read and gives up the GIL a dozen times a file, which starves parallel decoding.
"""

import re
from collections.abc import Generator

import numpy as np
from soundfile import _ffi, _snd

from tachy.audio import intact
from tachy.audio.conform import Block, Samples, block_frames
from tachy.audio.encoded import Encoded, from_bytes
from tachy.audio.signatures import container_of

_CONTAINERS = ("wav", "rifx", "rf64", "w64", "aiff", "au", "caf", "nistsphere", "flac")
_MPEG_IN_WAV = re.compile(rb"fmt .\0\0\0[\x50\x55]\0", re.DOTALL)
_INTEGER_SUBTYPES = range(0x0001, 0x0006)
_UNKNOWN_LENGTH = 1 << 62


class SndFile:
    def __init__(self, handle: object, frames: int, rate: int, channels: int, trusted: bool) -> None:
        self._handle = handle
        self.frames, self.rate, self.channels, self._trusted = frames, rate, channels, trusted

    @classmethod
    def open(cls, encoded: Encoded) -> "SndFile | None":
        """None if the file is one for FFmpeg."""
        container = container_of(encoded.head)
        if container not in _CONTAINERS or (container == "wav" and _MPEG_IN_WAV.search(encoded.head)):
            return None
        return cls.open_any(encoded)

    @classmethod
    def open_compressed(cls, encoded: Encoded) -> "SndFile | None":
        container = container_of(encoded.head)
        if container not in ("ogg", "id3", "mp3") or encoded.size() > intact.MAX_BYTES:
            return None
        with encoded.file() as raw:
            stream = intact.intact_stream(raw.read())
        if stream is None or (file := cls.open_any(from_bytes(stream.data))) is None:
            return None
        # With no stated length, libsndfile reads no further than its guess from the first frame's size.
        guessed, file.frames = file.frames, stream.samples or file.frames
        # A hole in an Ogg shows only as a short read at the end, too late if a block has been given.
        long_ogg = container == "ogg" and file.frames > block_frames(file.rate, file.channels)
        if long_ogg or guessed < file.frames:
            file.close()
            return None
        return file

    @classmethod
    def open_any(cls, encoded: Encoded) -> "SndFile | None":
        info = _ffi.new("SF_INFO*")
        # libsndfile closes the descriptor, also when it fails.
        handle = _snd.sf_open_fd(encoded.descriptor(), _snd.SFM_READ, info, True)
        if handle == _ffi.NULL:
            return None
        trusted = (info.format & _snd.SF_FORMAT_SUBMASK) in _INTEGER_SUBTYPES
        file = cls(handle, info.frames, info.samplerate, info.channels, trusted)
        if not 0 < file.frames < _UNKNOWN_LENGTH:  # Written to a pipe, or never finished.
            file.close()
            return None
        return file

    def blocks(self, start: int, stop: int) -> Generator[Block, None, int]:
        """Frames `start` to `stop`. Returns the frame reached, which is short of `stop` at damage."""
        if start and _snd.sf_seek(self._handle, start, 0) != start:
            return start
        step = block_frames(self.rate, self.channels)
        for position in range(start, stop, step):
            if (samples := self.read(min(step, stop - position))) is None:
                return position
            yield Block(samples, self.rate, self._trusted)
        return stop

    def read(self, frames: int) -> Samples | None:
        """The next ones, or None if they are not all there."""
        samples = np.empty((frames, self.channels), np.float32)
        read = _snd.sf_readf_float(self._handle, _ffi.from_buffer("float[]", samples), frames)
        return None if read < frames or _snd.sf_error(self._handle) else samples

    def close(self) -> None:
        handle, self._handle = self._handle, None
        if handle is not None:
            _snd.sf_close(handle)
