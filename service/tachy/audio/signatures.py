"""Tells a container by its first bytes."""

import re

# The names are FFmpeg's, but for the two kinds of WAV that only files use, and the tag.
_SIGNATURES = {
    "wav": rb"RIFF....WAVE",
    "rifx": rb"RIFX....WAVE",
    "rf64": rb"RF64....WAVE",
    "w64": rb"riff\x2e\x91",
    "aiff": rb"FORM....AIF[FC]",
    "au": rb"\.snd",
    "caf": rb"caff",
    "nistsphere": rb"NIST_1A",
    "flac": rb"fLaC",
    "ogg": rb"OggS",
    "amr": rb"#!AMR",
    "avi": rb"RIFF....AVI ",
    "asf": rb"\x30\x26\xb2\x75",
    "matroska": rb"\x1a\x45\xdf\xa3",
    "mov": rb"....ftyp",
    "id3": rb"ID3[\2-\4]\0",
    "mp3": rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
    "aac": rb"\xff[\xf0\xf1\xf8\xf9]",
}
_ANY = re.compile(b"|".join(b"(?P<%b>%b)" % (name.encode(), s) for name, s in _SIGNATURES.items()), re.DOTALL)


def container_of(head: bytes) -> str | None:
    """Twelve bytes are enough."""
    return match.lastgroup if (match := _ANY.match(head)) else None


def id3_size(head: bytes) -> int:
    """The bytes of the ID3v2 tag that `head` starts with, if it does."""
    if container_of(head) != "id3":
        return 0
    return 10 + sum(byte << 7 * place for place, byte in enumerate(reversed(head[6:10])))
