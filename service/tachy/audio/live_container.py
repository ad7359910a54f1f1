"""A container that is decoded while it arrives: a browser's WebM, Ogg, WAV and others."""

import struct
import threading
import weakref
from collections.abc import Iterator

import numpy as np

from tachy.audio.conform import SAMPLE_RATE, Samples
from tachy.audio.errors import AudioError, AudioTooLong
from tachy.audio.pcm import LiveConverter, PcmDecoder, finite, no_samples
from tachy.audio.signatures import container_of, id3_size
from tachy.audio.tracks import ANY_TRACK, TrackChoice

MAX_SECONDS_A_MESSAGE = 600
"""Silence compresses ten-thousandfold, so a small message could otherwise fill the memory."""

_HEAD_BYTES = 12
_MP3_HEAD_BYTES = 256
"""FFmpeg looks this far for an encoder's header, and can step back only within one read."""
_CONTAINERS = ("wav", "matroska", "ogg", "flac", "mov", "amr", "mp3", "aac")
_WAV_ENCODINGS = {
    (1, 8): "u8",
    (1, 16): "s16",
    (1, 24): "s24",
    (1, 32): "s32",
    (3, 32): "f32",
    (6, 8): "alaw",
    (7, 8): "mulaw",
}
_WAV_EXTENSIBLE = 0xFFFE
_WAV_TRAILERS = (b"LIST", b"id3 ", b"ID3 ", b"cue ", b"smpl", b"bext", b"iXML", b"JUNK")
_WAV_UNSET_SIZES = 0x7FFF_0000


class _Inlet:
    """The file that the decoding thread reads. That thread and the feeding one take turns."""

    def __init__(self) -> None:
        self.waiting = bytearray()
        self.ended = False
        self.fed, self.starved = threading.Semaphore(0), threading.Semaphore(0)

    def peek(self, size: int) -> bytes:
        """`size` bytes, or fewer at the end."""
        self._wait_for(size)
        return bytes(self.waiting[:size])

    def read(self, size: int) -> bytes:
        """What there is, up to `size` bytes. Nothing at the end."""
        self._wait_for(1)
        data = bytes(self.waiting[:size])
        del self.waiting[:size]
        return data

    def pieces(self, size: int) -> Iterator[bytes]:
        while size and (data := self.read(min(size, 1 << 16))):
            size -= len(data)
            yield data

    def skip(self, size: int) -> None:
        for _ in self.pieces(size):
            pass

    def end(self) -> None:
        self.ended = True
        self.fed.release()

    def _wait_for(self, size: int) -> None:
        while len(self.waiting) < size and not self.ended:
            self.starved.release()
            self.fed.acquire()


class _Decoding:
    """FFmpeg pulls its input, so it runs on a thread that sleeps whenever the input runs out."""

    def __init__(self, inlet: _Inlet, track: TrackChoice, warnings: list[str]) -> None:
        self._inlet, self._track, self._warnings = inlet, track, warnings
        self._parts: list[Samples] = []
        self._samples = 0
        self.error: Exception | None = None
        self.done = False

    def run(self) -> None:
        try:
            for part in _decode(self._inlet, self._track, self._warnings):
                self._parts.append(part)
                self._samples += len(part)
                if self._samples > MAX_SECONDS_A_MESSAGE * SAMPLE_RATE:
                    raise AudioTooLong(
                        f"One message holds over {MAX_SECONDS_A_MESSAGE} s of audio. Send smaller ones."
                    )
        except Exception as error:
            self.error, self._parts = error, []
        finally:
            self.done = True
            self._inlet.starved.release()

    def take(self) -> Samples:
        if self.error is not None:
            raise self.error
        parts, self._parts, self._samples = self._parts, [], 0
        return np.concatenate(parts) if parts else no_samples()


class ContainerDecoder:
    """A `LiveDecoder` that tells the format from the first bytes. `feed` waits only for decoding."""

    def __init__(self, track: TrackChoice = ANY_TRACK) -> None:
        self.warnings: list[str] = []
        self._inlet = _Inlet()
        self._decoding = _Decoding(self._inlet, track, self.warnings)
        self._thread = threading.Thread(target=self._decoding.run, name="tachy-live-decoder", daemon=True)
        weakref.finalize(self, self._inlet.end).atexit = False

    def feed(self, data: bytes) -> Samples:
        if data and not self._decoding.done and not self._inlet.ended:
            self._inlet.waiting += data
            if self._thread.ident is None:
                self._thread.start()
            else:
                self._inlet.fed.release()
            self._inlet.starved.acquire()
        return self._decoding.take()

    def finish(self) -> Samples:
        self.close()
        return self._decoding.take()

    def close(self) -> None:
        self._inlet.end()
        if self._thread.ident is not None:
            self._thread.join()


def _decode(inlet: _Inlet, track: TrackChoice, warnings: list[str]) -> Iterator[Samples]:
    while tag_bytes := id3_size(head := inlet.peek(_HEAD_BYTES)):
        inlet.skip(tag_bytes)
    name = container_of(head)
    if name is None or name not in _CONTAINERS:
        raise AudioError(
            "The stream does not start as WebM, Ogg, WAV, FLAC, MP3, AAC, MP4 or AMR does. "
            "Send it from its first byte, or, for raw samples, state their encoding and sample rate."
        )
    if name != "wav":
        return _compressed(inlet, name, track, warnings)
    track.check_single()
    return _wav(inlet, warnings)


def _compressed(inlet: _Inlet, name: str, track: TrackChoice, warnings: list[str]) -> Iterator[Samples]:
    from tachy.audio.ffmpeg import DAMAGED, chosen_track, decode_frames, open_container, to_block

    def warn(message: str) -> None:
        if message not in warnings:
            warnings.append(message)

    if name == "mp3":
        inlet.peek(_MP3_HEAD_BYTES)
    converter = None
    # By default FFmpeg would study seconds of the stream before it gave any.
    with open_container(inlet, name, probesize="32", analyzeduration="1") as container:
        for frame in decode_frames(container, chosen_track(container, track, warn), warn):
            samples, rate, trusted = to_block(frame)
            if converter is None or converter.form != (rate, samples.shape[1]):
                if converter is not None:
                    yield converter.convert(no_samples(), last=True)
                converter = LiveConverter(rate, samples.shape[1])
            yield converter.convert((samples if trusted else finite(samples, warnings)).reshape(-1))
    if converter is not None:
        yield converter.convert(no_samples(), last=True)
    elif name == "mov":
        raise AudioError("This MP4 has its index at the end, so it cannot be streamed. Send it as a file.")
    elif DAMAGED in warnings:
        raise AudioError("No audio in the stream could be decoded. Check its format.")
    if not inlet.ended:
        raise AudioError("The stream is damaged, and cannot be followed any further. Start a new one.")


def _wav(inlet: _Inlet, warnings: list[str]) -> Iterator[Samples]:
    """FFmpeg would hold a WAV's start back to probe it, and some recorders send a header a message."""
    form: tuple[str, int, int] | None = None
    decoder: PcmDecoder | None = None
    in_header = True
    while len(head := inlet.peek(8)) == 8:
        kind, size = struct.unpack("<4sI", head)
        if kind == b"RIFF":
            inlet.skip(_HEAD_BYTES)
            in_header = True
        elif kind == b"fmt " and in_header:
            if form != (form := _wav_form(inlet.peek(8 + min(size, 26))[8:])):
                if decoder is not None:
                    yield decoder.finish()
                decoder = PcmDecoder(*form)
                decoder.warnings = warnings
            inlet.skip(8 + size + size % 2)
        elif kind != b"data" and (in_header or kind in _WAV_TRAILERS):
            inlet.skip(8 + size + size % 2)
        elif decoder is None:
            raise AudioError("The WAV header does not give the format before the samples. Send it as a file.")
        else:
            # Samples may also follow a data chunk, if the header's size was a guess.
            stated = kind == b"data" and 0 < size < _WAV_UNSET_SIZES
            inlet.skip(8 if kind == b"data" else 0)
            yield from map(decoder.feed, inlet.pieces(size if stated else 1 << 62))
            inlet.skip(size % 2 if inlet.peek(1) == b"\0" else 0)
            in_header = False
    if decoder is not None:
        yield decoder.finish()


def _wav_form(chunk: bytes) -> tuple[str, int, int]:
    tag, channels, rate, bits, subformat = struct.unpack("<HHI6xH8xH", chunk.ljust(26, b"\0"))
    encoding = _WAV_ENCODINGS.get((subformat if tag == _WAV_EXTENSIBLE else tag, bits))
    if encoding is None:
        raise AudioError("This kind of WAV cannot be streamed. Use PCM, 32-bit float, mu-law or A-law.")
    return encoding, rate, channels
