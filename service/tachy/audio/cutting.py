"""Cutting a recording of any length into pieces that the model can take."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tachy_engines.backend import Samples
from tachy_engines.config import SAMPLE_RATE

LEVEL_FRAME = SAMPLE_RATE // 100
PAUSE_FRAMES = 24
"""Longer than the closure of any consonant."""
LONG_PAUSE_FRAMES = 64
PAUSE_POWER_RATIO = 10 ** (-20 / 10)
"""A pause is this far below the loud parts around it."""
MAX_OVERLAP = 4 * SAMPLE_RATE


class Piece(NamedTuple):
    start: int
    samples: Samples
    overlap: int = 0
    """Samples at its end that the next piece starts with, because there was no pause to cut at."""


class Cutter:
    """Holds one clip's worth of one channel. Its cuts do not depend on the sizes of the blocks it gets."""

    def __init__(self, max_samples: int) -> None:
        self._max_samples = max_samples
        self._blocks: list[Samples] = []
        self._held = 0
        self._start = 0

    @property
    def samples_seen(self) -> int:
        return self._start + self._held

    def add(self, block: Samples) -> None:
        self._blocks.append(block)
        self._held += len(block)

    def cut(self) -> Piece | None:
        """The next piece, if more is held than fits in one."""
        if self._held <= self._max_samples:
            return None
        held = self._joined()
        end = _pause_in(held[: self._max_samples])
        overlap = 0
        if end is None:
            end = self._max_samples // LEVEL_FRAME * LEVEL_FRAME
            overlap = min(MAX_OVERLAP, end // 2 // LEVEL_FRAME * LEVEL_FRAME)
        piece = Piece(self._start, held[:end].copy(), overlap)
        self._blocks = [held[end - overlap :]]
        self._held -= end - overlap
        self._start += end - overlap
        return piece

    def rest(self) -> Piece:
        """The last piece, once `cut` has no more."""
        piece = Piece(self._start, self._joined())
        self._blocks = []
        return piece

    def _joined(self) -> Samples:
        if len(self._blocks) == 1:
            return self._blocks[0]
        return np.concatenate(self._blocks) if self._blocks else np.zeros(0, np.float32)


def _pause_in(samples: Samples) -> int | None:
    """The middle of the best pause. The first half is tried first, as attention's cost is quadratic."""
    frames = len(samples) // LEVEL_FRAME
    for first, last in ((frames // 6, frames // 2), (frames // 2, frames)):
        first = max(0, first - LONG_PAUSE_FRAMES // 2)
        stretch = samples[first * LEVEL_FRAME : last * LEVEL_FRAME].reshape(-1, LEVEL_FRAME)
        frame = _quietest_pause(_powers(stretch))
        if frame is not None:
            return (first + frame) * LEVEL_FRAME
    return None


def _powers(frames: NDArray[np.float32]) -> NDArray[np.float64]:
    """Each frame's variance, so that a constant offset is not taken for sound."""
    sums = np.einsum("ij->i", frames).astype(np.float64)
    return np.maximum(np.einsum("ij,ij->i", frames, frames) - sums**2 / LEVEL_FRAME, 0) / LEVEL_FRAME


def _quietest_pause(powers: NDArray[np.float64]) -> int | None:
    margin = LONG_PAUSE_FRAMES // 2
    centres = np.arange(margin, len(powers) - margin)
    if not len(centres):
        return None
    totals = np.concatenate([[0], np.cumsum(powers)])
    short, long = (
        (totals[centres + width // 2] - totals[centres - width // 2]) / width
        for width in (PAUSE_FRAMES, LONG_PAUSE_FRAMES)
    )
    loud_rank = len(powers) * 9 // 10
    is_pause = short <= np.partition(powers, loud_rank)[loud_rank] * PAUSE_POWER_RATIO
    if not is_pause.any():
        return None
    # Long pauses, which tend to end sentences, win over deep ones.
    return int(centres[np.where(is_pause, short + long, np.inf).argmin()])
