"""How loud a stream's last seconds were, and so where it paused. Times are seconds of the stream."""

import threading

import numpy as np
from numpy.typing import NDArray

from tachy.audio.conform import in_range, repair
from tachy_engines.backend import Samples
from tachy_engines.config import SAMPLE_RATE

FRAME = SAMPLE_RATE // 50
FRAME_SECONDS = FRAME / SAMPLE_RATE
KEPT_FRAMES = 2000
"""More than a window and the audio that may wait behind it."""
CONTEXT_SECONDS = 8.0
"""A frame is loud or quiet by comparison with so much audio."""
BELOW_SPEECH = 10 ** (-26 / 10)
"""Breaths and echoes are further below the loudest frames than this."""
ABOVE_NOISE = 10 ** (7 / 10)
"""Steady noise stays this close to its own quiet moments, and speech does not."""
FAINT_POWER = 10 ** (-42 / 10)

_LAG = 3
_FRAME_BYTES = 4 * FRAME
_MOST_UNMEASURED_BYTES = 50 * _FRAME_BYTES
_DIGITAL_SILENCE = 1e-10

Powers = NDArray[np.float32]


class Levels:
    """Thread-safe. An answer depends on the audio up to the time asked about, and not on how that came."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._unmeasured = bytearray()
        self._powers: Powers = np.empty(0, np.float32)
        self._frames = 0

    def add(self, samples: Samples) -> None:
        """Messages are measured many at a time: a NumPy call for each would cost more than the rest."""
        with self._lock:
            self._unmeasured += samples.tobytes()
            if len(self._unmeasured) >= _MOST_UNMEASURED_BYTES:
                self._measure()

    def sounding(self, start: float, end: float) -> NDArray[np.bool_]:
        """For each frame, whether it stands out as speech does."""
        context = np.sort(self._between(end - CONTEXT_SECONDS, end))
        if not len(context):
            return np.zeros(0, np.bool_)
        noise, loud = context.item(len(context) // 20), context.item(-1 - len(context) // 50)
        return self._between(start, end) > max(noise * ABOVE_NOISE, loud * BELOW_SPEECH)

    def pause_before(self, end: float) -> float:
        """How long the audio had been quiet at `end`, as far back as the context goes."""
        sounding = self.sounding(end - CONTEXT_SECONDS, end)[::-1]
        return FRAME_SECONDS * (int(sounding.argmax()) if sounding.any() else len(sounding))

    def has_pause(self, start: float, end: float, seconds: float, now: float) -> bool:
        """Whether a pause this long is completed between `start` and `end`."""
        seconds = min(seconds, CONTEXT_SECONDS)
        sounding = self.sounding(start - seconds, now)[: max(0, _frame(end) - _frame(start - seconds))]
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
        totals = np.concatenate([[0], np.cumsum(powers, dtype=np.float64)])
        centres = np.arange(_frame(end) - first + 1) + min(margin, first)
        scores = np.zeros(len(centres))
        for reach in (6, margin):
            low, high = (np.clip(centres + side, 0, len(powers)) for side in (-reach, reach))
            scores += (totals[high] - totals[low]) / np.maximum(high - low, 1)
        return (first + int(scores.argmin())) * FRAME_SECONDS

    def _between(self, start: float, end: float) -> Powers:
        with self._lock:
            if _frame(end) > self._frames:
                self._measure()
            first = self._frames - len(self._powers)
            return self._powers[max(0, _frame(start) - first) : max(0, _frame(end) - first)]

    def _measure(self) -> None:
        whole = len(self._unmeasured) // _FRAME_BYTES * _FRAME_BYTES
        frames = np.frombuffer(self._unmeasured[:whole], np.float32).reshape(-1, FRAME)
        del self._unmeasured[:whole]
        if not in_range(frames):
            frames = repair(frames)
        changes = frames[:, _LAG:] - frames[:, :-_LAG]  # They leave out rumble and a constant offset.
        powers = np.einsum("ij,ij->i", changes, changes) / FRAME + _DIGITAL_SILENCE
        self._powers = np.concatenate([self._powers, powers])[-KEPT_FRAMES:]
        self._frames += len(powers)


def _frame(time: float) -> int:
    return max(0, round(time * SAMPLE_RATE) // FRAME)
