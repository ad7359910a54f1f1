"""Tells whether an MP3 or Ogg file is one whole stream.

libsndfile decodes these without the GIL, while PyAV takes it for every 20 ms packet, so only libsndfile gains
from more threads. For MP3 it also takes less CPU time. But it stops silently at damage or at a second
stream, so it gets only whole ones.
"""

import struct
from typing import NamedTuple

from tachy.audio.mp3_frames import ENCODER_HEADER, ID3V1_BYTES, frame_samples, frame_starts
from tachy.audio.signatures import container_of, id3_size

MAX_BYTES = 16 << 20

_OGG_PAGE = struct.Struct("<4s10x4sI4xB")


class Intact(NamedTuple):
    data: bytes
    """Without its tags."""
    samples: int | None
    """Counted here, if the stream does not state it."""


def intact_stream(data: bytes) -> Intact | None:
    """None if anything about the stream is odd."""
    if container_of(data) == "ogg":
        return Intact(data, None) if _is_one_ogg_stream(data) else None
    end = len(data) - ID3V1_BYTES * data.startswith(b"TAG", -ID3V1_BYTES)
    return _mp3_stream(data[id3_size(data) : end])


def _is_one_ogg_stream(data: bytes) -> bool:
    position = count = 0
    while position + _OGG_PAGE.size <= len(data):
        magic, serial, number, segments = _OGG_PAGE.unpack_from(data, position)
        if (magic, serial, number) != (b"OggS", data[14:18], count):
            return False
        position, count = position + _OGG_PAGE.size, count + 1
        position += segments + sum(data[position : position + segments])
    return position == len(data)


def _mp3_stream(data: bytes) -> Intact | None:
    """Frames of one form must lie end to end, and be as many as the encoder's header says."""
    if len(data) < 4 or container_of(data) != "mp3":
        return None
    *frames, end = frame_starts(data, data)
    if end != len(data):
        return None
    if header := ENCODER_HEADER.search(data, 0, 64):
        return Intact(data, None) if len(frames) - 1 == int.from_bytes(header[1], "big") else None
    return Intact(data, len(frames) * frame_samples(data))
