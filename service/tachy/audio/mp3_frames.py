"""The frames of an MP3 stream (MPEG audio, Layer III)."""

import re
from functools import cache

_MPEG1 = 3
_MPEG1_RATES = (44_100, 48_000, 32_000)
_MPEG1_KBITS = (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
_MPEG2_KBITS = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
ENCODER_HEADER = re.compile(rb"(?:Xing|Info|VBRI)....(....)", re.DOTALL)
ID3V1_BYTES = 128


def frame_starts(data: bytes, like: bytes) -> list[int]:
    """Of the whole frames that `data` begins with, and then their end. `like` is a header of their form."""
    form, is_mono = like[1] | 1, like[3] >= 0xC0
    sizes = _frame_sizes(like[1] >> 3 & 3, like[2] >> 2 & 3)
    starts, position, last = [0], 0, len(data) - 4
    while position <= last and data[position] == 0xFF and data[position + 1] | 1 == form:
        size = sizes[data[position + 2]]
        if not size or (data[position + 3] >= 0xC0) != is_mono or position + size > len(data):
            break
        starts.append(position := position + size)
    return starts


def frame_samples(header: bytes) -> int:
    return 1152 if header[1] >> 3 & 3 == _MPEG1 else 576


def preamble_bytes(header: bytes) -> int:
    """Before a frame's body: its header, its checksum if it has one, and its side information."""
    stereo, mono = (32, 17) if header[1] >> 3 & 3 == _MPEG1 else (17, 9)
    return 4 + (0 if header[1] & 1 else 2) + (mono if header[3] >= 0xC0 else stereo)


def mute_frame(data: bytearray, start: int, reach: int) -> None:
    """Make it hold no sound. It still reaches so many bytes back, as libmpg123 keeps only those for later."""
    header = bytes(data[start : start + 4])
    first, end = start + (4 if header[1] & 1 else 6), start + preamble_bytes(header)
    bits = 9 if header[1] >> 3 & 3 == _MPEG1 else 8
    data[first:end] = (min(reach, 2**bits - 1) << 8 * (end - first) - bits).to_bytes(end - first)


def sample_rate(header: bytes) -> int:
    return _sample_rate(header[1] >> 3 & 3, header[2] >> 2 & 3)


def _sample_rate(version: int, rate_index: int) -> int:
    return _MPEG1_RATES[rate_index] // {_MPEG1: 1, 2: 2, 0: 4}[version]


@cache
def _frame_sizes(version: int, rate_index: int) -> list[int]:
    """Layer III, by a header's third byte: bit rate, sample rate and padding. 0 for another sample rate."""
    sizes = [0] * 256
    if rate_index < len(_MPEG1_RATES):
        rate = _sample_rate(version, rate_index)
        samples, bit_rates = (1152, _MPEG1_KBITS) if version == _MPEG1 else (576, _MPEG2_KBITS)
        for index, kbits in enumerate(bit_rates, start=1):
            for low_bits in range(4):
                sizes[index << 4 | rate_index << 2 | low_bits] = samples * kbits * 125 // rate + (
                    low_bits >> 1
                )
    return sizes
