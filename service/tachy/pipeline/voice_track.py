"""The speaker head's vectors for one channel, kept by time until they are summed over its words."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tachy.text.transcript import Word
from tachy_engines.backend import Tokens, VoicedTokens
from tachy_engines.config import SAMPLE_RATE


class Voiceprints(NamedTuple):
    """A row for each of some words."""

    vectors: NDArray[np.float32]
    """Summed over the word's frames."""
    frames: NDArray[np.int64]
    """None at all where no clip covered the word."""


class _Stretch(NamedTuple):
    start: int
    vectors: NDArray[np.float16]


class VoiceTrack:
    """Words are looked up by their times, so it matters not which hearing or filter they came from."""

    def __init__(self, frame_samples: int) -> None:
        self._step = frame_samples
        self._stretches: list[_Stretch] = []
        """In order. Neighbours overlap by less than half a frame."""

    @property
    def seconds(self) -> float:
        return sum(len(vectors) for _, vectors in self._stretches) * self._step / SAMPLE_RATE

    def add(self, tokens: Tokens, start: int, since: int = 0) -> None:
        """A clip's frames replace what there is from `since` on. That and its `start` are samples."""
        if not isinstance(tokens, VoicedTokens):
            assert not len(tokens.ids), "Only silence, which is not heard, comes without voices."
            return
        skipped = max(0, (since - start) // self._step)
        start += skipped * self._step
        stretches = [stretch for stretch in self._stretches if stretch.start < start]
        if stretches:
            first, vectors = stretches[-1]
            stretches[-1] = _Stretch(first, vectors[: round((start - first) / self._step)])
        stretches.append(_Stretch(start, tokens.voices[skipped:].copy()))  # A view would keep its batch.
        self._stretches = stretches

    def forget(self, seconds: float) -> None:
        """No word to come starts before this time."""
        stretches, sample = self._stretches, seconds * SAMPLE_RATE
        while len(stretches) > 1 and stretches[1].start <= sample:
            del stretches[0]

    def over(self, words: Sequence[Word]) -> Voiceprints:
        """A word has the frames whose middles it covers, and at least the one that it starts in."""
        step = self._step
        vectors = np.concatenate([vectors for _, vectors in self._stretches], dtype=np.float32)
        middles = np.concatenate(
            [start + step * np.arange(0.5, len(rows)) for start, rows in self._stretches]
        )
        starts = np.rint([word.start * SAMPLE_RATE for word in words])
        ends = np.rint([word.end * SAMPLE_RATE for word in words])
        first = middles.searchsorted(starts)
        frames = middles.searchsorted(np.maximum(ends, starts + step)) - first
        return Voiceprints(_sums(vectors, first, frames), frames)


def _sums(
    vectors: NDArray[np.float32], first: NDArray[np.int64], counts: NDArray[np.int64]
) -> NDArray[np.float32]:
    """Of `counts` rows from each `first`. A sparse product is several times as fast as `add.reduceat`."""
    from scipy.sparse import csr_array  # Slow to import, and most processes never need it.

    bounds = np.concatenate([[0], counts.cumsum()])
    rows = np.arange(bounds[-1]) + np.repeat(first - bounds[:-1], counts)
    picks = csr_array((np.ones(len(rows), np.float32), rows, bounds), (len(first), len(vectors)))
    return np.asarray(picks @ vectors)
