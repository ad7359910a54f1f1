"""Listening with a model that has no cache, through a window that slides over the audio.

Windows lie on a fixed grid, so results depend neither on the sizes of messages nor on the load.
"""

from collections import deque
from typing import ClassVar, NamedTuple

import numpy as np

from tachy.audio.conform import repair
from tachy.live.listener import Sink
from tachy.pipeline.pipeline import Pipeline, Sent
from tachy.scheduler import Priority
from tachy.text.stitching import SAME_WORD_SECONDS, starting_from, words_after
from tachy.text.transcript import Word
from tachy_engines.backend import Clip, Samples
from tachy_engines.config import SAMPLE_RATE
from tachy_engines.phrase_graph import PhraseGraph

WINDOW_SECONDS = 5.0
HOP_SECONDS = 1.0
LOOKAHEAD_SECONDS = 0.8
"""A word is settled by the first window that goes on this far past it: at most a hop later than that."""
ONSET_SECONDS = 0.3
"""A word that has gone on for this long shows in a window, if only in part."""


class _Window(NamedTuple):
    sent: Sent
    end: int
    last: bool


class WindowedListener:
    MIN_PAUSE: ClassVar[float] = 0.4
    GROWING: ClassVar[bool] = False

    def __init__(
        self, pipeline: Pipeline, phrases: PhraseGraph | None, prompt: int, offset: int, sink: Sink
    ) -> None:
        self._pipeline, self._phrases, self._prompt, self._sink = pipeline, phrases, prompt, sink
        # Everything shrinks in proportion if the longest clip is shorter than the window.
        scale = min(1, pipeline.scheduler.max_clip_samples / (WINDOW_SECONDS * SAMPLE_RATE))
        self._audio = np.zeros(int(WINDOW_SECONDS * scale * SAMPLE_RATE), np.float32)
        self._hop = int(HOP_SECONDS * scale * SAMPLE_RATE)
        self._lookahead = LOOKAHEAD_SECONDS * scale
        self._filled = self._fresh = 0
        self._fed = offset
        self._windows: deque[_Window] = deque()
        self._released = False
        self._last_settled: Word | None = None
        self._settled_until = offset / SAMPLE_RATE

    def feed(self, samples: Samples) -> None:
        while len(samples):
            if self._fresh == 0 and self._filled + self._hop > len(self._audio):
                kept = len(self._audio) - self._hop
                self._audio[:kept] = self._audio[self._filled - kept : self._filled]
                self._filled = kept
            part, samples = samples[: self._hop - self._fresh], samples[self._hop - self._fresh :]
            self._audio[self._filled : self._filled + len(part)] = part
            self._filled += len(part)
            self._fresh += len(part)
            self._fed += len(part)
            if self._fresh == self._hop:
                self._fresh = 0
                self._send(last=False)

    def finish(self) -> None:
        if self._fresh:
            self._send(last=True)
        else:  # The window that ends here has been sent.
            self._queue(self._newest._replace(last=True))

    def release(self) -> None:
        self._released = True
        for window in self._windows.copy():
            if window.sent.tokens:
                window.sent.tokens.cancel()

    def _send(self, last: bool) -> None:
        clip = Clip(repair(self._audio[: self._filled]), self._phrases, self._prompt)
        sent = self._pipeline.send(clip, Priority.LIVE, self._fed - self._filled)
        self._newest = _Window(sent, self._fed, last)
        self._queue(self._newest)

    def _queue(self, window: _Window) -> None:
        self._windows.append(window)
        if window.sent.tokens is None:
            self._collect_soon()
        else:
            window.sent.tokens.add_done_callback(self._collect_soon)

    def _collect_soon(self, _: object = None) -> None:
        self._pipeline.finisher.run(self._collect)

    def _collect(self) -> None:
        windows = self._windows
        try:
            while (
                windows
                and not self._released
                and ((tokens := windows[0].sent.tokens) is None or tokens.done())
            ):
                self._hear(windows.popleft())
        except Exception as error:
            self._sink.fail(error)

    def _hear(self, window: _Window) -> None:
        words, language = self._pipeline.words(window.sent)
        if language:
            self._sink._utterances.language = language
        if self._last_settled:
            words = words_after(self._last_settled, words)
        # What earlier windows heard whole and found empty is not reopened at this one's ragged start.
        words = [word for word in words if word.end > self._settled_until - SAME_WORD_SECONDS]
        words = starting_from(self._sink._utterances.final_until, words)
        if window.last:
            self._sink._flushed(words)
            return
        end = window.end / SAMPLE_RATE
        horizon = end - self._lookahead
        count = sum(word.end <= horizon for word in words)
        settled, tentative = words[:count], words[count:]
        self._last_settled = settled[-1] if settled else self._last_settled
        self._settled_until = horizon
        self._sink._heard(settled, tentative, end - ONSET_SECONDS)
