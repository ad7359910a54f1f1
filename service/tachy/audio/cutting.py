"""Cutting a recording of any length into pieces that the model can take."""

from typing import NamedTuple

import numpy as np

from tachy.audio.levels import FRAMES_A_SECOND, LEVEL_FRAME, Powers, frame_powers, quietest_frame, ranked
from tachy_engines.backend import Samples
from tachy_engines.config import SAMPLE_RATE

PAUSE_FRAMES = 24
"""Longer than the closure of any consonant."""
LONG_PAUSE_FRAMES = 64
PAUSE_POWER_RATIO = 10 ** (-20 / 10)
"""A pause is this far below the loud parts around it."""
MAX_OVERLAP = 4 * SAMPLE_RATE
MAX_PAUSE_RUN_ON = 4 * FRAMES_A_SECOND
"""Where the pause lasts longer than this after the cut, what follows has no bearing on what came before."""
RUN_ON_FRAMES = (150, 300)
"""A piece runs on for this long into the speech after its cut, to the quietest place in that range."""


class Piece(NamedTuple):
    start: int
    samples: Samples
    overlap: int = 0
    """Samples at its end that the next piece starts with."""
    at_pause: bool = True
    """Whether the next piece starts in a pause."""


class _Pause(NamedTuple):
    sample: int
    """Its middle."""
    ceiling: float
    """The most power that counts as a pause there."""


class Cutter:
    """Holds one clip's worth of one channel. Its cuts do not depend on the sizes of the blocks it gets.

    With `run_on`, each piece also holds the first words after its cut, so the model hears across it.
    """

    def __init__(self, max_samples: int, run_on: bool = False) -> None:
        self._max_samples, self._run_on = max_samples, run_on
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
        clip = held[: self._max_samples]
        pause = _pause_in(clip)
        if pause is None:
            end = self._max_samples // LEVEL_FRAME * LEVEL_FRAME
            overlap = min(MAX_OVERLAP, end // 2 // LEVEL_FRAME * LEVEL_FRAME)
        else:
            overlap = _run_on(clip[pause.sample :], pause.ceiling) if self._run_on else 0
            end = pause.sample + overlap
        piece = Piece(self._start, held[:end].copy(), overlap, pause is not None)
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


def _pause_in(samples: Samples) -> _Pause | None:
    """The best pause. The first half is tried first, as attention's cost is quadratic."""
    frames = len(samples) // LEVEL_FRAME
    for first, last in ((frames // 6, frames // 2), (frames // 2, frames)):
        first = max(0, first - LONG_PAUSE_FRAMES // 2)
        powers = frame_powers(samples[first * LEVEL_FRAME : last * LEVEL_FRAME])
        ceiling = ranked(powers, 0.9) * PAUSE_POWER_RATIO
        frame = _quietest_pause(powers, ceiling)
        if frame is not None:
            return _Pause((first + frame) * LEVEL_FRAME, ceiling)
    return None


def _run_on(after_cut: Samples, ceiling: float) -> int:
    """The model mishears a word that is cut short, so the piece ends between two if it can."""
    least, most = RUN_ON_FRAMES
    powers = frame_powers(after_cut[: (MAX_PAUSE_RUN_ON + most + PAUSE_FRAMES) * LEVEL_FRAME])
    sounding = powers[:MAX_PAUSE_RUN_ON] > ceiling
    if not sounding.any():
        return 0
    resumes = int(sounding.argmax())
    first, end = min(resumes + least, len(powers)), min(resumes + most, len(powers))
    return quietest_frame(powers, first, end) * LEVEL_FRAME


def _quietest_pause(powers: Powers, ceiling: float) -> int | None:
    margin = LONG_PAUSE_FRAMES // 2
    centres = np.arange(margin, len(powers) - margin)
    if not len(centres):
        return None
    totals = np.concatenate([[0], np.cumsum(powers)])
    short, long = (
        (totals[centres + width // 2] - totals[centres - width // 2]) / width
        for width in (PAUSE_FRAMES, LONG_PAUSE_FRAMES)
    )
    is_pause = short <= ceiling
    if not is_pause.any():
        return None
    # Long pauses, which tend to end sentences, win over deep ones.
    return int(centres[np.where(is_pause, short + long, np.inf).argmin()])
