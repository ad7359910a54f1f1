"""Finding sound that got no words."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tachy.audio.levels import FRAMES_A_SECOND, LEVEL_FRAME, frame_powers, ranked
from tachy.audio.silence import FAINT_POWER
from tachy.audio.speech_likeness import is_speech_like
from tachy.text.stitching import spoken_end
from tachy.text.transcript import Word
from tachy_engines.backend import Samples
from tachy_engines.config import SAMPLE_RATE

MIN_GAP_SECONDS = 1.2
"""Shorter gaps hold breaths and fillers, and seldom words."""
LOUD_RATIO = 10 ** (-20 / 10)
"""Loud sound is within this of the loud parts of its piece."""
MIN_LOUD_FRAMES = 50
MIN_PHRASE_FRAMES = 80
MIN_WORD_FRAMES = 12
RISE_RATIO = 10 ** (6 / 10)
"""Sound rises this far above the quiet moments of its gap. Hum and hiss do not."""
MARGIN_FRAMES = 25
"""For the faint start and end of speech."""
LONG_PAUSE_FRAMES = 100
"""A model may stop at such a pause, so the sounds on either side are heard apart."""


class Gap(NamedTuple):
    """A sound without words, in frames of its piece."""

    first: int
    end: int
    next_word: float
    """In seconds: the start of the word after it, or the end of the piece."""
    sounding: int
    """How many frames rise above the quiet around them."""
    loud: int


class PieceSound:
    """A piece's samples and levels."""

    def __init__(self, samples: Samples, start: int) -> None:
        self.samples, self.start = samples, start
        self.powers = frame_powers(samples)
        self._loud_power = ranked(self.powers, 0.9) * LOUD_RATIO
        self._verdicts: dict[Gap, bool] = {}

    def frame(self, seconds: float) -> int:
        return min(max(0, round((seconds * SAMPLE_RATE - self.start) / LEVEL_FRAME)), len(self.powers))

    def seconds(self, frame: int) -> float:
        return (self.start + frame * LEVEL_FRAME) / SAMPLE_RATE

    def between(self, first: int, end: int) -> Samples:
        return self.samples[first * LEVEL_FRAME : end * LEVEL_FRAME]

    def gaps(self, words: list[Word], until: float) -> list[Gap]:
        """Those that start before `until`."""
        starts = [self.seconds(0), *map(spoken_end, words)]
        ends = [*(word.start for word in words), self.seconds(len(self.powers))]
        return [
            gap
            for start, end in zip(starts, ends, strict=True)
            if not words or round(end - start, 3) >= MIN_GAP_SECONDS
            for gap in self._sounds_in(self.frame(start), end)
            if self.seconds(gap.first + MARGIN_FRAMES) < until
        ]

    def may_hold_words(self, gap: Gap, piece_is_empty: bool) -> bool:
        """Loud sound counts whatever it is like, as speech in noise is not much like speech."""
        least = MIN_WORD_FRAMES if piece_is_empty else MIN_LOUD_FRAMES
        return min(gap.loud, gap.sounding * 2) >= least or self.holds_speech(gap)

    def holds_speech(self, gap: Gap) -> bool:
        if gap not in self._verdicts:
            samples = self.between(gap.first, gap.end)
            self._verdicts[gap] = gap.sounding >= MIN_PHRASE_FRAMES and is_speech_like(samples)
        return self._verdicts[gap]

    def is_room_tone(self) -> bool:
        """Whether it is faint, and even but for a click."""
        ceiling = min(FAINT_POWER, RISE_RATIO**2 * ranked(self.powers, 0.2))
        return int(np.count_nonzero(self.powers > ceiling)) < MIN_WORD_FRAMES

    def _sounds_in(self, first: int, next_word: float) -> Iterator[Gap]:
        end = self.frame(next_word)
        if end - first < MIN_WORD_FRAMES:
            return
        width = FRAMES_A_SECOND // 20
        smooth = np.convolve(self.powers[first:end], np.full(width, 1 / width), "same")
        # The second limit is for digital silence, which anything rises above.
        sounding = np.flatnonzero(smooth > max(RISE_RATIO * ranked(smooth, 0.1), smooth.max() / 3000))
        for run in np.split(first + sounding, np.flatnonzero(np.diff(sounding) > LONG_PAUSE_FRAMES) + 1):
            if len(run):
                start, stop = max(first, int(run[0]) - MARGIN_FRAMES), min(end, int(run[-1]) + MARGIN_FRAMES)
                loud = np.count_nonzero(self.powers[start:stop] > self._loud_power)
                yield Gap(start, stop, next_word, len(run), int(loud))
