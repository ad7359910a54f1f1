"""Tells whether an MP3 or Ogg file is one whole stream.

libsndfile decodes these without the GIL, while PyAV takes it for every 20 ms packet, so only libsndfile gains
from more threads. For MP3 it also takes less CPU time. But it stops silently at damage or at a second
stream, so it gets only whole ones.
"""

import re
import struct
from functools import cache
from typing import NamedTuple

from tachy.audio.signatures import container_of, id3_size

MAX_BYTES = 16 << 20

_MPEG1 = 3
_MPEG1_RATES = (44_100, 48_000, 32_000)
_MPEG1_KBITS = (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
_MPEG2_KBITS = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
_ENCODER_HEADER = re.compile(rb"(?:Xing|Info|VBRI)....(....)", re.DOTALL)
_ID3V1_BYTES = 128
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
    end = len(data) - _ID3V1_BYTES * data.startswith(b"TAG", -_ID3V1_BYTES)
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
    form, version, is_mono = data[1] | 1, data[1] >> 3 & 3, data[3] >= 0xC0
    sizes = _frame_sizes(version, data[2] >> 2 & 3)
    position, frames, last = 0, 0, len(data) - 4
    while position <= last and data[position] == 0xFF and data[position + 1] | 1 == form:
        size = sizes[data[position + 2]]
        if not size or (data[position + 3] >= 0xC0) != is_mono:
            return None
        position, frames = position + size, frames + 1
    if position != len(data):
        return None
    if header := _ENCODER_HEADER.search(data, 0, 64):
        return Intact(data, None) if frames - 1 == int.from_bytes(header[1], "big") else None
    return Intact(data, frames * (1152 if version == _MPEG1 else 576))


@cache
def _frame_sizes(version: int, rate_index: int) -> list[int]:
    """Layer III, by a header's third byte: bit rate, sample rate and padding. 0 for another sample rate."""
    sizes = [0] * 256
    if rate_index < len(_MPEG1_RATES):
        rate = _MPEG1_RATES[rate_index] // {_MPEG1: 1, 2: 2, 0: 4}[version]
        samples, bit_rates = (1152, _MPEG1_KBITS) if version == _MPEG1 else (576, _MPEG2_KBITS)
        for index, kbits in enumerate(bit_rates, start=1):
            for low_bits in range(4):
                sizes[index << 4 | rate_index << 2 | low_bits] = samples * kbits * 125 // rate + (
                    low_bits >> 1
                )
    return sizes
