"""Listening with a model that has no cache: it keeps the audio, and runs the windows that it is told."""

import threading
from functools import partial
from math import inf
from typing import ClassVar

import numpy as np

from tachy.audio.conform import in_range, repair
from tachy.live.hearings import Hearing
from tachy.live.listener import Heard, Turn
from tachy.live.windows import Until, Window, Windows
from tachy.pipeline.pipeline import NUDGE_SECONDS, Pipeline, Sent
from tachy.pipeline.repeats import without_runaways
from tachy.scheduler import Priority
from tachy.text.transcript import Word
from tachy_engines.backend import Clip, Samples
from tachy_engines.config import SAMPLE_RATE
from tachy_engines.errors import ModelError

_SAMPLE_BYTES = 4


class WindowedListener:
    """One window is under way at a time, and all but the keeping of audio runs on the finisher's thread."""

    MIN_PAUSE: ClassVar[float] = 0.3
    GROWING: ClassVar[bool] = False

    def __init__(self, pipeline: Pipeline, turn: Turn) -> None:
        scheduler = pipeline.scheduler
        self._pipeline, self._turn = pipeline, turn
        self._windows = Windows(turn, scheduler.hop_seconds, scheduler.max_clip_samples / SAMPLE_RATE)
        self._steps = self._windows.run()
        self._lock = threading.Lock()
        self._audio = bytearray()
        self._first = turn.offset
        self._awaited: Until | None = None
        self._sent: Sent | None = None
        self._finished = self._released = False
        self._nudged = False
        self._resume(None)

    def feed(self, samples: Samples) -> None:
        with self._lock:
            self._audio += samples.tobytes()
            self._wake_if_ready()

    def finish(self) -> None:
        with self._lock:
            self._finished = True
            self._wake_if_ready()

    def release(self) -> None:
        self._released = True
        if self._sent:
            self._sent.tokens.cancel()

    def _wake_if_ready(self) -> None:
        if (awaited := self._awaited) is None:
            return
        fed = self._first + len(self._audio) // _SAMPLE_BYTES
        ready = fed >= round(awaited.time * SAMPLE_RATE)
        if ready or self._finished:
            self._awaited = None
            reached = awaited.time if ready else fed / SAMPLE_RATE
            self._pipeline.finisher.run(partial(self._resume, reached))

    def _resume(self, answer: float | Window | None) -> None:
        if self._released:
            self._sent = None  # Its callback points back here, and the cycle would keep the audio.
            return
        try:
            step = self._after(answer) if isinstance(answer, Window) else self._steps.send(answer)
            if isinstance(step, Window):
                self._send(step)
            else:
                with self._lock:
                    spent = round(self._windows.earliest * SAMPLE_RATE) - self._first
                    del self._audio[: spent * _SAMPLE_BYTES]
                    self._first += spent
                    self._awaited = step
                    self._wake_if_ready()
        except StopIteration:
            pass
        except Exception as error:
            self._turn.report(Heard(inf, [], None, error=error))

    def _send(self, window: Window) -> None:
        start, end = (round(time * SAMPLE_RATE) for time in window)
        start = max(start, self._first, end - self._pipeline.scheduler.max_clip_samples)
        with self._lock:
            audio = self._audio[(start - self._first) * _SAMPLE_BYTES : (end - self._first) * _SAMPLE_BYTES]
        samples, request = np.frombuffer(audio, np.float32), self._turn.request
        samples = samples if in_range(samples) else repair(samples)
        clip = Clip(samples, request.phrases, request.prompt, self._turn.voices is not None)
        self._sent = self._pipeline.send(clip, Priority.LIVE, start)
        resume = partial(self._resume, window)
        self._sent.tokens.add_done_callback(lambda _: self._pipeline.finisher.run(resume))

    def _after(self, window: Window) -> Until | Window:
        """The next step, now that the window has been heard."""
        sent, self._sent, pipeline = self._sent, None, self._pipeline
        assert sent
        try:
            tokens, self._nudged = without_runaways(sent.result(), pipeline.max_symbols), False
        except ModelError:
            if self._nudged:
                raise
            self._nudged = True
            return window._replace(start=window.start + NUDGE_SECONDS)
        if self._turn.voices:
            self._turn.voices.add(sent.result(), sent.start)

        def words_from(time: float) -> list[Word]:
            _, late = pipeline.split(tokens, sent, time * SAMPLE_RATE)
            return pipeline.spell(late, sent, None)[0]

        words, language = pipeline.spell(tokens, sent, None)
        return self._steps.send(Hearing(*window, words, words_from, language))
