"""How loud a stream's last seconds were, and so where it paused. Times are seconds of the stream."""

import threading
from collections import deque

import numpy as np
from numpy.typing import NDArray

from tachy.audio.conform import in_range, repair
from tachy.audio.levels import quietest_frame
from tachy_engines.backend import Samples
from tachy_engines.config import SAMPLE_RATE

FRAME = SAMPLE_RATE // 50
FRAME_SECONDS = FRAME / SAMPLE_RATE
KEPT_FRAMES = 2000
"""More than a window and the audio that may wait behind it."""
CONTEXT_SECONDS = 8.0
"""A frame is loud or quiet by comparison with so much audio."""
BELOW_SPEECH = 10 ** (-25 / 10)
"""Breaths and echoes are further below the loudest frames than this."""
ABOVE_NOISE = 10 ** (7 / 10)
"""Steady noise stays this close to its own quiet moments, and speech does not."""
PAUSE_MARGIN_SECONDS = 0.12
"""The faint end of a word can pass for the start of a pause, so a pause must be this much longer."""
FAINT_POWER = 10 ** (-42 / 10)

_LAGS = (3, 16)
"""Differences over these leave out rumble and a constant offset. One stresses hisses, the other vowels."""
_LEAD = max(_LAGS)
_LEAD_BYTES, _FRAME_BYTES = 4 * _LEAD, 4 * FRAME
_DIGITAL_SILENCE = 1e-10

Powers = NDArray[np.float32]


class Levels:
    """Thread-safe. An answer depends on the audio up to the time asked about, and not on how that came.

    Audio is only copied until a question needs it, as thousands of streams may share one thread.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._unmeasured = deque([bytes(_LEAD_BYTES)])
        self._unmeasured_from = -_LEAD_BYTES
        """In bytes of the stream."""
        self._powers: Powers = np.empty(0, np.float32)
        self._first = self._end = 0
        """The frames that may be asked about start at `_first`. Those before `_end` have been measured."""

    def add(self, samples: Samples) -> None:
        self._unmeasured.append(samples.tobytes())

    def forget(self, time: float) -> None:
        """No later answer depends on what came before. An owner that seldom asks must call this."""
        with self._lock:
            self._first = max(self._first, _frame(time))
            unmeasured, needed = self._unmeasured, self._first * _FRAME_BYTES - _LEAD_BYTES
            while unmeasured and self._unmeasured_from + len(unmeasured[0]) <= needed:
                self._unmeasured_from += len(unmeasured.popleft())

    def sounding(self, start: float, end: float) -> NDArray[np.bool_]:
        """For each frame, whether it stands out as speech does."""
        noise, loud = self._noise_and_loud(end)
        return self._between(start, end) > max(noise * ABOVE_NOISE, loud * BELOW_SPEECH)

    def is_noisy(self, end: float) -> bool:
        """Whether the noise is so near the speech that a word may pass for a pause."""
        noise, loud = self._noise_and_loud(end)
        return loud < noise * ABOVE_NOISE**2

    def pause_before(self, end: float) -> float:
        """How long the audio had been quiet at `end`, as far back as the context goes."""
        sounding = self.sounding(end - CONTEXT_SECONDS, end)[::-1]
        return FRAME_SECONDS * (int(sounding.argmax()) if sounding.any() else len(sounding))

    def has_pause(self, start: float, end: float, seconds: float, now: float) -> bool:
        """Whether a pause this long, with its margin, is completed between `start` and `end`."""
        seconds = min(seconds + PAUSE_MARGIN_SECONDS, CONTEXT_SECONDS)
        sounding = self.sounding(start - seconds, now)
        sounding = sounding[: max(0, len(sounding) - _frame(now) + _frame(end))]
        quiet_runs = np.diff(np.flatnonzero(np.concatenate([[True], sounding, [True]]))) - 1
        return bool(quiet_runs.max() >= _frame(seconds))

    def is_silent(self, start: float, end: float) -> bool:
        """Whether there is only faint, steady noise, which cannot hide even a soft voice."""
        powers = np.sort(self._between(start, end))
        return not len(powers) or powers.item(-1) <= min(
            ABOVE_NOISE * powers.item(len(powers) // 4), FAINT_POWER
        )

    def quietest(self, start: float, end: float, now: float) -> float:
        """The middle of the best pause. Long pauses, which tend to end sentences, win over deep ones."""
        margin, first = 16, _frame(start)
        powers = self._between(start - margin * FRAME_SECONDS, min(now, end + margin * FRAME_SECONDS))
        lead = min(margin, first)
        best = quietest_frame(powers.astype(np.float64), lead, lead + _frame(end) - first + 1, (6, margin))
        return (first + best - lead) * FRAME_SECONDS

    def _noise_and_loud(self, end: float) -> tuple[float, float]:
        context = np.sort(self._between(end - CONTEXT_SECONDS, end))
        count = len(context)
        return (context.item(count // 20), context.item(-1 - count // 50)) if count else (0, 0)

    def _between(self, start: float, end: float) -> Powers:
        with self._lock:
            if _frame(end) > max(self._first, self._end):
                self._measure()
            origin = self._end - len(self._powers)
            return self._powers[
                max(0, max(_frame(start), self._first) - origin) : max(0, _frame(end) - origin)
            ]

    def _measure(self) -> None:
        if self._first > self._end:
            self._powers, self._end = self._powers[:0], self._first
        skipped = self._end * _FRAME_BYTES - _LEAD_BYTES - self._unmeasured_from
        audio = b"".join([self._unmeasured.popleft() for _ in range(len(self._unmeasured))])
        count = (len(audio) - skipped - _LEAD_BYTES) // _FRAME_BYTES
        if count > 0:
            samples = np.frombuffer(audio, np.float32, _LEAD + count * FRAME, skipped)
            powers = _powers(samples if in_range(samples) else repair(samples))
            self._powers, self._end = np.concatenate([self._powers[-KEPT_FRAMES:], powers]), self._end + count
            audio = audio[skipped + count * _FRAME_BYTES :]
            self._unmeasured_from += skipped + count * _FRAME_BYTES
        self._unmeasured.appendleft(audio)


def _powers(samples: Samples) -> Powers:
    """Of the frames after `_LEAD` samples."""
    hisses, vowels = ((samples[_LEAD:] - samples[_LEAD - lag : -lag]).reshape(-1, FRAME) for lag in _LAGS)
    return (np.vecdot(hisses, hisses) + np.vecdot(vowels, vowels)) / (2 * FRAME) + _DIGITAL_SILENCE


def _frame(time: float) -> int:
    return max(0, round(time * SAMPLE_RATE) // FRAME)
