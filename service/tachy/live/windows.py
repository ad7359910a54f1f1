"""Which windows of a stream to hear, and when. No threads and no devices.

A window keeps its start and grows, as the model may write nothing for audio that starts inside speech.
Every choice follows from the audio and from earlier hearings, never from the messages or the load.
"""

from collections.abc import Generator
from math import inf
from typing import Any, NamedTuple

import numpy as np

from tachy.live.hearings import Hearing
from tachy.live.levels import FRAME_SECONDS, PAUSE_MARGIN_SECONDS
from tachy.live.listener import Heard, Turn
from tachy.live.settling import Reading, Settler
from tachy.text.detokenize import ending_by
from tachy.text.transcript import Word
from tachy_engines.config import SAMPLE_RATE

LONGEST_SECONDS = 12.0
"""A window that would be longer moves its start to the best pause."""
LEAST_MOVE, LEAST_LEFT = 1 / 6, 1 / 4
"""As shares of the longest window: how far the start then moves, and how much of the window stays."""
ONSET_SECONDS = 0.3
"""A word that has gone on for this long shows in a window, and the model's times are about this loose."""
LATE_WORD_SECONDS = 0.35
"""The model may time the last word before a pause this far into it."""
WORDLESS_SECONDS, WORDLESS_BEFORE_PAUSE = 1.0, 0.4
"""So much sound without a word is heard again from another start."""
SEARCH_SECONDS = 1.5
SILENCE_SECONDS = 1.0
"""No window is sent while the audio has been silent this long. After twice that, the next starts afresh."""

_EPSILON = 1e-6


class Until(NamedTuple):
    """Asks for the audio up to a time. The answer is that time, or the turn's end if that comes first."""

    time: float


class Window(NamedTuple):
    """Asks for a `Hearing`."""

    start: float
    end: float


class Windows:
    def __init__(self, turn: Turn, hop: float, longest_clip: float) -> None:
        self.earliest = self._start = turn.offset / SAMPLE_RATE
        """No later window starts before this."""
        self._levels, self._report = turn.levels, turn.report
        self._pause = turn.pause + PAUSE_MARGIN_SECONDS
        self._longest = min(LONGEST_SECONDS, longest_clip)
        self._hop = min(hop, self._longest / 2.5)
        self._settler = Settler(self._start, self._hop)
        self._language: str | None = None
        self._heard_until = self._closed_until = self._start

    def run(self) -> Generator[Until | Window, Any, None]:
        """A window every hop, and one as soon as a pause is long enough."""
        levels, pause = self._levels, self._pause
        now = last_pause = self._start
        due, quiet = now + self._hop, 0.0
        while True:
            # No pause can be complete sooner, and none can come and go in between.
            wanted = min(due, now + (pause - quiet if quiet < pause - _EPSILON else pause))
            now = yield Until(wanted)
            if now < wanted:
                break
            quiet = levels.pause_before(now)
            pause_start = now - quiet if quiet > pause - _EPSILON else None
            paused_anew = pause_start is not None and pause_start > last_pause - _EPSILON
            if paused_anew:
                last_pause = now
            if quiet >= min(pause, SILENCE_SECONDS) and self._passes_over(now):
                self._report(Heard(now, [], [], paused=pause_start is not None))
            elif paused_anew or now >= due:
                self._report((yield from self._hear(now, pause_start)))
            else:
                continue
            due = now + self._hop
        heard = Heard(now, [], []) if self._passes_over(now) else (yield from self._hear(now, inf))
        self._report(heard._replace(last=True))

    def _passes_over(self, end: float) -> bool:
        """Whether there has only been silence since the last window, and no word waits for another."""
        since = min(self._heard_until - ONSET_SECONDS, end - SILENCE_SECONDS)
        if self._settler.reading.words or not self._levels.is_silent(since, end):
            return False
        self._heard_until = self._closed_until = end
        if self._levels.is_silent(end - 2 * SILENCE_SECONDS, end):
            self.earliest = self._start = max(self._start, end - ONSET_SECONDS)
        self.earliest = max(self.earliest, end - self._longest)
        return True

    def _hear(self, end: float, pause_start: float | None) -> Generator[Window, Hearing, Heard]:
        settler, self._heard_until = self._settler, end
        self.earliest = max(self.earliest, end - self._longest)
        if self._start < self.earliest:
            self._move_start(end)
        reading = yield from self._best_reading(end, pause_start is not None)
        words = reading.words
        if pause_start is None or (words and self._goes_on(words[-1], pause_start, end)):
            settled = settler.settle(reading, closing=False)
            return Heard(end - ONSET_SECONDS, settled, settler.reading.words, self._language)
        self._closed_until = end
        settled = settler.settle(reading, closing=True)
        return Heard(end, ending_by(min(pause_start, end), settled), [], self._language, paused=True)

    def _goes_on(self, last: Word, pause_start: float, end: float) -> bool:
        """Whether what seemed a pause is a softer voice, or one in heavy noise."""
        if last.start > pause_start + LATE_WORD_SECONDS:
            return True
        return last.end > pause_start + LATE_WORD_SECONDS / 2 and self._levels.is_noisy(end)

    def _move_start(self, end: float) -> None:
        """To the best pause, which if possible leaves every unsettled word whole."""
        unsettled = self._settler.reading.words
        last = min(end - LEAST_LEFT * self._longest, unsettled[0].start if unsettled else inf)
        last = max(last, self.earliest)
        first = min(max(self.earliest, self._start + LEAST_MOVE * self._longest), last)
        self._start = self._levels.quietest(first, last, end)

    def _best_reading(self, end: float, closing: bool) -> Generator[Window, Hearing, Reading]:
        """If the model skipped speech or went astray, try another start, and keep it if it does better."""
        earlier = self._settler.reading
        first = yield from self._read(self._start, end, earlier)
        fault = self._wordless_sound(first.own, end, closing)
        if first.doubtful:
            fault = min(fault, self._settled_until())
        if fault == inf or (start := self._other_start(fault, end)) is None:
            return first
        second = yield from self._read(start, end, earlier if first.doubtful else first)
        more = len(second.own) > len(first.own) + 1 or (first.doubtful and len(second.own) > 0)
        if _weight(second.words) > _weight(first.words) + 0.5 or (more and not second.doubtful):
            self._start = start
            return second
        return first

    def _read(self, start: float, end: float, earlier: Reading) -> Generator[Window, Hearing, Reading]:
        hearing = yield Window(start, end)
        self._language = hearing.language or self._language
        return self._settler.read(hearing, earlier)

    def _other_start(self, fault: float, end: float) -> float | None:
        """The pause just before the fault, or an earlier one if the window already starts there."""
        quietest, earliest, start = self._levels.quietest, self.earliest, self._start
        other = quietest(max(earliest, fault - SEARCH_SECONDS), max(earliest, fault), end)
        if abs(other - start) >= ONSET_SECONDS:
            return other
        if start - earliest < SEARCH_SECONDS:
            return None
        return quietest(max(earliest, start - 3 * SEARCH_SECONDS), start - SEARCH_SECONDS / 2, end)

    def _settled_until(self) -> float:
        settled = self._settler.settled
        return max(self._start, settled[-1].end if settled else 0)

    def _wordless_sound(self, words: list[Word], end: float, closing: bool) -> float:
        """Where the first unsettled stretch starts that sounds like speech and has no word. Else infinity."""
        least = WORDLESS_BEFORE_PAUSE if closing else WORDLESS_SECONDS
        starts = [max(self._closed_until, self._settled_until() + ONSET_SECONDS)]
        starts += [word.end + ONSET_SECONDS for word in words]
        stops = [*(word.start - ONSET_SECONDS / 2 for word in words), end]
        for start, stop in zip(starts, stops, strict=True):
            if stop - start >= least:
                sounding = self._levels.sounding(start, end)[: round((stop - start) / FRAME_SECONDS)]
                if np.count_nonzero(sounding) * FRAME_SECONDS >= least:
                    return start + int(sounding.argmax()) * FRAME_SECONDS
        return inf


def _weight(words: list[Word]) -> float:
    """Made-up words, whose confidence is low, count against it."""
    return sum(word.confidence - 0.4 for word in words)
