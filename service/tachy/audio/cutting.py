"""Cutting a recording of any length into pieces that the model can take."""

from typing import NamedTuple

import numpy as np

from tachy.audio.held import HeldAudio
from tachy.audio.levels import FRAMES_A_SECOND, LEVEL_FRAME, Powers, quietest_frame, ranked, running_totals
from tachy_engines.backend import Samples

PAUSE_FRAMES = 24
"""Longer than the closure of any consonant."""
LONG_PAUSE_FRAMES = 64
PAUSE_POWER_RATIO = 10 ** (-20 / 10)
"""A pause is this far below the loud parts around it."""
CLEAR_PAUSE_FRAMES = 96
CLEAR_POWER_RATIO = 10 ** (-5 / 10)
"""A clear pause is this much quieter still. The model can tell from it whether a sentence has ended."""
MAX_OVERLAP_FRAMES = 4 * FRAMES_A_SECOND
RUN_ON_FRAMES = (150, 300)
"""A piece runs on for this long into the speech after its cut, to the quietest place in that range."""


class Piece(NamedTuple):
    start: int
    samples: Samples
    overlap: int = 0
    """Samples at its end that the next piece starts with."""
    at_pause: bool = True
    """Whether the next piece starts in a pause."""
    powers: Powers | None = None
    """Of its frames. A whole recording is measured only if it has to be."""

    @property
    def is_whole(self) -> bool:
        return self.powers is None


class _Pause(NamedTuple):
    frame: int
    """Its middle."""
    ceiling: float
    """The most power that counts as a pause there."""


class Cutter:
    """Holds one clip's worth of one channel. Its cuts do not depend on the sizes of the blocks it gets.

    With `run_on`, a piece that ends in a short pause also holds the first words after it, so the model
    hears across the cut.
    """

    def __init__(self, max_samples: int, run_on: bool = False) -> None:
        self._max_samples, self._run_on = max_samples, run_on
        self._held = HeldAudio()
        self._start = 0

    @property
    def samples_seen(self) -> int:
        return self._start + self._held.length

    @property
    def can_cut(self) -> bool:
        """Whether more is held than fits in one piece."""
        return self._held.length > self._max_samples

    def add(self, block: Samples) -> None:
        """It does the long passes over the samples, so that `cut` is quick."""
        self._held.add(block)
        if self.can_cut:
            self._held.powers()

    def cut(self) -> Piece | None:
        if not self.can_cut:
            return None
        held = self._held
        powers = held.powers()[: self._max_samples // LEVEL_FRAME]
        pause = _pause_in(powers)
        if pause is None:
            end, overlap = len(powers), min(MAX_OVERLAP_FRAMES, len(powers) // 2)
        else:
            overlap = _run_on(powers, pause) if self._run_on else 0
            end = pause.frame + overlap
        samples = held.between(0, end * LEVEL_FRAME)
        piece = Piece(self._start, samples, overlap * LEVEL_FRAME, pause is not None, powers[:end])
        held.drop(end - overlap)
        self._start += (end - overlap) * LEVEL_FRAME
        return piece

    def rest(self) -> Piece:
        """The last piece, once `cut` has no more."""
        held, self._held = self._held, HeldAudio()
        piece = Piece(
            self._start, held.between(0, held.length), powers=held.powers() if self._start else None
        )
        self._start += held.length
        return piece


def _pause_in(powers: Powers) -> _Pause | None:
    """The best pause. The first half is tried first, as attention's cost is quadratic."""
    frames = len(powers)
    for first, last in ((frames // 6, frames // 2), (frames // 2, frames)):
        first = max(0, first - LONG_PAUSE_FRAMES // 2)
        ceiling = ranked(powers[first:last], 0.9) * PAUSE_POWER_RATIO
        frame = _quietest_pause(powers[first:last], ceiling)
        if frame is not None:
            return _Pause(first + frame, ceiling)
    return None


def _quietest_pause(powers: Powers, ceiling: float) -> int | None:
    if len(powers) <= LONG_PAUSE_FRAMES:
        return None
    totals, margin = running_totals(powers), (LONG_PAUSE_FRAMES - PAUSE_FRAMES) // 2
    short = totals[margin + PAUSE_FRAMES : -margin - 1] - totals[margin : -margin - PAUSE_FRAMES - 1]
    # Long pauses, which tend to end sentences, win over deep ones.
    scores = short * (LONG_PAUSE_FRAMES / PAUSE_FRAMES)
    scores += totals[LONG_PAUSE_FRAMES:-1] - totals[: -LONG_PAUSE_FRAMES - 1]
    best, most = int(scores.argmin()), ceiling * PAUSE_FRAMES
    if short[best] > most:  # Seldom. Each call on so many frames hands over the GIL.
        best = int(np.where(short <= most, scores, np.inf).argmin())
    return best + LONG_PAUSE_FRAMES // 2 if short[best] <= most else None


def _run_on(powers: Powers, pause: _Pause) -> int:
    """No frames at a clear pause: a clip that stops inside a sentence is heard less well all through.

    The model mishears a word that is cut short, so the piece ends between two if it can.
    """
    around = powers[max(0, pause.frame - CLEAR_PAUSE_FRAMES) : pause.frame + CLEAR_PAUSE_FRAMES]
    totals = running_totals(around)
    sums = totals[CLEAR_PAUSE_FRAMES:] - totals[:-CLEAR_PAUSE_FRAMES]
    if sums.min(initial=np.inf) <= pause.ceiling * CLEAR_POWER_RATIO * CLEAR_PAUSE_FRAMES:
        return 0
    after = powers[pause.frame :]
    resumes = int((after[:MAX_OVERLAP_FRAMES] > pause.ceiling).argmax())
    if after[resumes] <= pause.ceiling:
        return 0
    first, end = (min(resumes + frames, len(after)) for frames in RUN_ON_FRAMES)
    return quietest_frame(after, first, end)
