"""A run's recordings, divided into the shares that workers take one at a time."""

import io
import os
from collections.abc import Sequence
from dataclasses import replace

from tachy.audio import AudioSource, Excerpt

SHARE_SECONDS = {"cpu": 300.0, "cuda": 4 * 3600.0}
"""Enough audio to fill a device's batches. A killed worker's share is done again."""
MAX_RECORDINGS = 2048
SHARES_PER_REPLICA = 4
"""At least, so that the replicas of a short run finish together."""
GUESSED_BYTES_PER_SECOND = 16_000


def divide(sources: Sequence[AudioSource], device: str, replicas: int) -> list[list[AudioSource]]:
    """In order, and in forms that mean the same on another node."""
    sources = [_portable(source) for source in sources]
    lengths = [_guessed_seconds(source) for source in sources]
    enough = min(SHARE_SECONDS[device], sum(lengths) / (SHARES_PER_REPLICA * replicas))
    shares: list[list[AudioSource]] = []
    seconds = 0.0
    for source, length in zip(sources, lengths, strict=True):
        if not shares or seconds >= enough or len(shares[-1]) >= MAX_RECORDINGS:
            shares.append([])
            seconds = 0.0
        shares[-1].append(source)
        seconds += length
    return shares


def path_of(source: AudioSource) -> str | None:
    path = source.path if isinstance(source, Excerpt) else source
    return os.fspath(path) if isinstance(path, str | os.PathLike) else None


def _portable(source: AudioSource) -> AudioSource:
    if isinstance(source, io.IOBase):
        return source.read()
    if not (path := path_of(source)):
        return source
    if isinstance(source, str) and path.startswith(("/dev/fd/", "/dev/stdin", "/proc/self/")):
        try:
            with open(path, "rb") as pipe:  # noqa: PTH123
                return pipe.read()
        except OSError:
            return ""  # No such file, whatever a worker has open under that name.
    # Not `Path`, which would tidy a URL or a final slash away, and with it the error that names them.
    path = os.path.join(os.getcwd(), path)  # noqa: PTH109, PTH118
    return replace(source, path=path) if isinstance(source, Excerpt) else path


def _guessed_seconds(source: AudioSource) -> float:
    if isinstance(source, Excerpt) and source.duration:
        return source.duration
    try:
        size = os.stat(path_of(source) or "").st_size  # noqa: PTH116
    except (OSError, ValueError):
        size = 0
    return max(1.0, size / GUESSED_BYTES_PER_SECOND)
