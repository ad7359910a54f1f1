"""Finding sound that got no words."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tachy.audio.cutting import Piece
from tachy.audio.levels import FRAMES_A_SECOND, LEVEL_FRAME, frame_powers, ranked
from tachy.audio.silence import FAINT_POWER
from tachy.audio.speech_likeness import is_speech_like
from tachy.text.stitching import spoken_end
from tachy.text.transcript import Word
from tachy_engines.backend import Samples
from tachy_engines.config import SAMPLE_RATE

MIN_GAP_SECONDS = 1.2
"""Shorter gaps hold breaths and fillers, and seldom words."""
SHORT_OF_A_GAP = MIN_GAP_SECONDS - 0.0005
LOUD_RATIO = 10 ** (-20 / 10)
"""Loud sound is within this of the loud parts of its piece."""
MIN_LOUD_FRAMES = 50
MIN_PHRASE_FRAMES = 80
MIN_MISSED_FRAMES = 120
"""Among words, less is not worth a warning: it is nearly always a laugh or a murmur of assent."""
HESITATION_FRAMES = 100
"""A model gives "um" the time of a short word, however long it is drawn out."""
MIN_WORD_FRAMES = 12
RISE_RATIO = 10 ** (6 / 10)
"""Sound rises this far above the quiet moments of its gap. Hum and hiss do not."""
MARGIN_FRAMES = 25
"""For the faint start and end of speech."""
LONG_PAUSE_FRAMES = 100
"""A model may stop at such a pause, so the sounds on either side are heard apart."""

_SMOOTHING = np.full(FRAMES_A_SECOND // 20, 20 / FRAMES_A_SECOND)
_HESITATION = re.compile(r"(?i)(u[hm]|ah|eh?m|eh|\u00e4hm?|euh|h?mm+)\W*")


class Gap(NamedTuple):
    """A sound without words, in frames of its piece."""

    first: int
    end: int
    next_word: float
    """In seconds: the start of the word after it, or the end of the piece."""
    sounding: int
    """How many frames rise above the quiet around them."""
    drawn_out: int
    """How many may be the rest of a hesitation that has its word."""


class PieceSound:
    """A piece's samples and levels."""

    def __init__(self, piece: Piece) -> None:
        self.samples, self.start = piece.samples, piece.start
        self.powers = frame_powers(piece.samples) if piece.powers is None else piece.powers
        self._verdicts: dict[Gap, bool] = {}

    @cached_property
    def _loud_power(self) -> float:
        return ranked(self.powers, 0.9) * LOUD_RATIO

    def frame(self, seconds: float) -> int:
        return min(max(0, round((seconds * SAMPLE_RATE - self.start) / LEVEL_FRAME)), len(self.powers))

    def seconds(self, frame: int) -> float:
        return (self.start + frame * LEVEL_FRAME) / SAMPLE_RATE

    def between(self, first: int, end: int) -> Samples:
        return self.samples[first * LEVEL_FRAME : end * LEVEL_FRAME]

    def gaps(self, words: list[Word], until: float) -> list[Gap]:
        """Those that start before `until`."""
        start = self.seconds(0)
        gaps: list[Gap] = []
        before: Word | None = None
        for word in (*words, None):
            end = word.start if word else self.seconds(len(self.powers))
            if end - start > SHORT_OF_A_GAP or not words:
                start = spoken_end(before) if before else start
                if end - start > SHORT_OF_A_GAP or not words:
                    gaps += self._sounds_in(self.frame(start), end, before)
            before, start = word, word.end if word else end
        return [gap for gap in gaps if self.seconds(gap.first + MARGIN_FRAMES) < until]

    def may_hold_words(self, gap: Gap, piece_is_empty: bool) -> bool:
        """Loud sound counts whatever it is like, as speech in noise is not much like speech."""
        least = MIN_WORD_FRAMES if piece_is_empty else MIN_LOUD_FRAMES
        if 2 * (gap.sounding - gap.drawn_out) < least:
            return False
        loud = np.count_nonzero(self.powers[gap.first : gap.end] > self._loud_power)
        return bool(loud >= least) or self.holds_speech(gap)

    def holds_speech(self, gap: Gap, least: int = MIN_PHRASE_FRAMES) -> bool:
        if gap.sounding - gap.drawn_out < least:
            return False
        if gap not in self._verdicts:
            self._verdicts[gap] = is_speech_like(self.between(gap.first, gap.end))
        return self._verdicts[gap]

    def is_room_tone(self) -> bool:
        """Whether it is faint, and even but for a click."""
        ceiling = min(FAINT_POWER, RISE_RATIO**2 * ranked(self.powers, 0.2))
        return int(np.count_nonzero(self.powers > ceiling)) < MIN_WORD_FRAMES

    def _sounds_in(self, first: int, next_word: float, before: Word | None) -> Iterator[Gap]:
        end = self.frame(next_word)
        if end - first < MIN_WORD_FRAMES:
            return
        smooth = np.convolve(self.powers[first:end], _SMOOTHING, "same")
        # The second limit is for digital silence, which anything rises above.
        (sounding,) = (smooth > max(RISE_RATIO * ranked(smooth, 0.1), smooth.max() / 3000)).nonzero()
        (pauses,) = (sounding[1:] - sounding[:-1] > LONG_PAUSE_FRAMES).nonzero()
        hesitates = before is not None and _HESITATION.fullmatch(before.word)
        for one, other in pairwise([-1, *pauses.tolist(), len(sounding) - 1]):
            run = sounding[one + 1 : other + 1]
            if 2 * len(run) >= MIN_WORD_FRAMES:
                start = first + max(0, run.item(0) - MARGIN_FRAMES)
                stop = min(end, first + run.item(-1) + MARGIN_FRAMES)
                drawn_out = int(run.searchsorted(HESITATION_FRAMES)) if hesitates else 0
                yield Gap(start, stop, next_word, len(run), drawn_out)
