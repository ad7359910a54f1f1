"""Compressed formats, video and damaged files, through the FFmpeg libraries in PyAV."""

from collections.abc import Callable, Iterator
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from tachy.audio.conform import Block, block_frames, check_rate, to_float
from tachy.audio.errors import AudioError
from tachy.audio.tracks import TrackChoice, TrackInfo
from tachy.system.faults import machine_fault

# Either list alone keeps FFmpeg from following a playlist to other files or to URLs.
_CONFINED = {
    "protocol_whitelist": "none",
    "format_whitelist": "wav,w64,aiff,au,caf,nistsphere,flac,wv,mp3,aac,ac3,eac3,ogg,amr,"
    "mov,matroska,asf,avi,flv,mpeg,mpegts",
}
_MIN_GAP_SECONDS = 0.1
_MAX_GAP_SECONDS = 300.0
"""A larger jump in the timestamps is a broken clock, not a pause."""
_WARM_UP_SECONDS = 1.0
"""Decoded before a seek's target, as a codec's frames lean on earlier ones."""
_AMPLE_BYTES = 64 << 20
_LARGEST_MP3_FRAME = 1441
_TAGS = (b"ID3", b"TAG", b"APETAGEX", b"LYRICSBEGIN")

NOT_AUDIO = (
    "This is not audio in a format that tachy reads, or its header is damaged. "
    "Use WAV, FLAC, MP3, M4A, Ogg, Opus, WebM, AMR or a video with sound."
)
DAMAGED = "The audio is damaged in places. What could be decoded was used."


def open_container(file: Any, container_format: str | None = None, **options: str) -> InputContainer:
    """Never give FFmpeg a path: it would read it as a URL."""
    try:
        return av.open(
            file, "r", container_format, container_options=_CONFINED | options, metadata_errors="replace"
        )
    except av.FFmpegError as error:
        _check_machine(error)
        raise AudioError(NOT_AUDIO) from None


def _check_machine(error: Exception) -> None:
    """Raise if the machine is at fault. FFmpeg also reports no memory for a damaged header's absurd size."""
    if isinstance(error, MemoryError):
        np.empty(_AMPLE_BYTES, np.uint8)
    elif fault := machine_fault(error):
        raise fault from None


def chosen_track(
    container: InputContainer, choice: TrackChoice, warn: Callable[[str], None]
) -> av.AudioStream:
    tracks = container.streams.audio
    if not tracks:
        raise AudioError("The file has no audio track. Use a recording with sound.")
    described = [
        TrackInfo(
            track.language,
            default=bool(track.disposition & Disposition.default),
            commentary=bool(track.disposition & (Disposition.comment | Disposition.visual_impaired)),
            decodable=track.codec_context is not None,
        )
        for track in tracks
    ]
    number = choice.among(described, warn)
    if not described[number].decodable:
        raise AudioError("The sound is in a codec that tachy cannot decode. Convert it to WAV or FLAC.")
    return tracks[number]


def decode_frames(
    container: InputContainer, track: av.AudioStream, warn: Callable[[str], None]
) -> Iterator[av.AudioFrame]:
    """Goes on past packets that cannot be decoded."""
    is_mp3 = track.codec_context.name.startswith("mp3") and container.format.name == "mp3"
    try:
        for packet in container.demux(track):
            try:
                frames = packet.decode()
            except av.FFmpegError as error:
                _check_machine(error)
                if not bytes(packet).startswith(_TAGS):
                    warn(DAMAGED)
                continue
            if is_mp3 and packet.size > 2 * _LARGEST_MP3_FRAME and not any(bytes(packet)[:4]):
                warn(DAMAGED)  # The decoder skips a run of zeros without a word.
            yield from frames
    except (av.FFmpegError, IndexError) as error:  # IndexError: a track that the header did not list.
        _check_machine(error)
        warn(DAMAGED)


def to_block(frame: av.AudioFrame) -> Block:
    channels = frame.layout.nb_channels
    stored = frame.to_ndarray()
    samples = stored.T if frame.format.is_planar else stored.reshape(-1, channels)
    return Block(to_float(samples), frame.sample_rate, trusted=stored.dtype.kind != "f")


class Track:
    """One audio track of a file, on the timeline that a player would show."""

    def __init__(self, container: InputContainer, choice: TrackChoice, warn: Callable[[str], None]) -> None:
        self._container, self._warn = container, warn
        self._track = chosen_track(container, choice, warn)

    @property
    def expected_seconds(self) -> float | None:
        if self._track.duration and self._track.time_base:
            return float(self._track.duration * self._track.time_base)
        return self._container.duration / av.time_base if self._container.duration else None

    def blocks(self, start: float) -> Iterator[Block]:
        """From `start` seconds on. Frames are gathered in C, as each is only some 20 ms long."""
        fifo, form, full = av.AudioFifo(), None, 0
        for position, item in self._timeline(start):
            frame = item if isinstance(item, av.AudioFrame) else None
            new_form = frame and (frame.sample_rate, frame.format.name, frame.layout.name)
            if new_form != form or fifo.samples >= full:
                if gathered := fifo.read():
                    yield to_block(gathered)
                fifo, form = av.AudioFifo(), new_form
                # Smaller than a whole block, so that little is decoded past an excerpt's end.
                full = block_frames(frame.sample_rate, frame.layout.nb_channels) // 12 if frame else 0
            if frame and position >= start:
                frame.pts = None
                fifo.write(frame)
                continue
            block = to_block(item) if isinstance(item, av.AudioFrame) else item
            early = max(0, round((start - position) * block.rate))
            if early < len(block.samples):
                yield block._replace(samples=block.samples[early:])
        if gathered := fifo.read():
            yield to_block(gathered)

    def _timeline(self, start: float) -> Iterator[tuple[float, av.AudioFrame | Block]]:
        """Frames, and silence for the gaps between them, each with its position in seconds."""
        damage: list[str] = []

        def warn(message: str) -> None:
            damage[:] = [message]
            self._warn(message)

        frames = decode_frames(self._container, self._track, warn)
        frame = next(frames, None)
        position, due = 0.0, None
        if frame is not None and frame.time is not None:
            # A video's sound may start after its picture.
            picture = (self._container.start_time or 0) / av.time_base
            late = (
                self._container.streams.video and _MIN_GAP_SECONDS < frame.time - picture < _MAX_GAP_SECONDS
            )
            due = origin = picture if late else frame.time
            if start > 2 * _WARM_UP_SECONDS and self._seek(origin + start - _WARM_UP_SECONDS):
                frames = decode_frames(
                    self._container, self._track, lambda text: warn(text) if position >= start else None
                )
                frame, position, due = next(frames, None), start, None
                if frame is not None and frame.time is not None:
                    position = min(start, frame.time - origin)
                    due = origin + position
        while frame is not None:
            rate, time = frame.sample_rate, frame.time
            check_rate(rate)
            if due is not None and time is not None and _MIN_GAP_SECONDS < time - due < _MAX_GAP_SECONDS:
                if position > start:
                    self._warn("The audio has gaps. They were filled with silence, to keep its times.")
                for block in _silence(time - due, rate, frame.layout.nb_channels):
                    yield position, block
                    position += len(block.samples) / rate
            seconds = frame.samples / rate
            due = None if time is None else time + seconds
            yield position, frame
            position += seconds
            frame = next(frames, None)
        if damage and position < _MIN_GAP_SECONDS:
            raise AudioError(NOT_AUDIO)
        self._check_end(position)

    def _seek(self, seconds: float) -> bool:
        try:
            self._container.seek(int(seconds / (self._track.time_base or 1)), stream=self._track)
        except (av.FFmpegError, OverflowError):
            return False
        return True

    def _check_end(self, position: float) -> None:
        """Only some formats state their length. For the rest FFmpeg guesses it from the bit rate."""
        name = self._container.format.name.partition(",")[0]
        stated = (
            name in ("flac", "mov")
            or (name == "mp3" and self._track.start_time)  # Set by an encoder's header.
            or (name == "matroska" and len(self._container.streams) == 1)
        )
        expected = self.expected_seconds
        if stated and expected and position < expected - 0.5:
            self._warn(
                f"The file is cut off or has lost parts: it holds {position:.1f} s of its {expected:.1f} s."
            )


def _silence(seconds: float, rate: int, channels: int) -> Iterator[Block]:
    frames, step = round(seconds * rate), block_frames(rate, channels)
    for position in range(0, frames, step):
        yield Block(np.zeros((min(step, frames - position), channels), np.float32), rate, trusted=True)
