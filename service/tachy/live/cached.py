"""Listening with a cache-aware model, whose state lives in a slot on the device."""

from typing import ClassVar

from tachy.live.levels import CONTEXT_SECONDS
from tachy.live.listener import Heard, Turn
from tachy.pipeline.pipeline import Pipeline
from tachy.text.detokenize import Speller, ending_by
from tachy.text.transcript import Word
from tachy_engines.backend import Samples, Tokens
from tachy_engines.config import SAMPLE_RATE

SPEECH_KEPT_SECONDS = 1.0
"""Before the last word, to tell a pause by. Earlier audio is dropped without being measured."""


class CachedListener:
    MIN_PAUSE: ClassVar[float] = 0.56
    """One token may stand for a whole long word, and then no other comes for about this long."""
    GROWING: ClassVar[bool] = True

    def __init__(self, pipeline: Pipeline, turn: Turn) -> None:
        self._report, self._levels, offset = turn.report, turn.levels, turn.offset
        self._forget_at = offset / SAMPLE_RATE
        self._speller = Speller(pipeline.alphabet, offset)
        self._frame_samples = pipeline.alphabet.frame_samples
        self._offset = self._end = offset
        self._open: list[Word] = []
        self._open_is_final = self._finishing = False
        self._rest_start: float | None = None
        self._slot = pipeline.scheduler.open_slot(turn.request.phrases, turn.request.prompt, self._on_tokens)

    def feed(self, samples: Samples) -> None:
        self._end += len(samples)
        self._slot.feed(samples)

    def finish(self) -> None:
        self._finishing = True
        self._slot.finish()

    def release(self) -> None:
        self._slot.release()

    def _on_tokens(self, tokens: Tokens | None, frames_done: int, finished: bool) -> None:
        """Runs on the device's thread for every chunk of every stream."""
        until = (self._offset + frames_done * self._frame_samples) / SAMPLE_RATE
        if until >= self._forget_at:
            self._forget_at = until + SPEECH_KEPT_SECONDS / 2
            last_word = self._open[0].start if self._open else until
            self._levels.forget(max(last_word - SPEECH_KEPT_SECONDS, until - 2 * CONTEXT_SECONDS))
        if tokens is None and not self._finishing and not finished:
            if self._report(Heard(until, [], None)):
                self._start_next_word()
            return
        settled: list[Word] = []
        attached = False
        if tokens is not None:
            settled = self._speller.spell(tokens)
            self._open = self._speller.open_word()
            attached = self._open_is_final and self._keep_only_the_rest(settled, tokens)
        if self._finishing:  # The last frames reach past the audio.
            until = self._end / SAMPLE_RATE if finished else min(until, self._end / SAMPLE_RATE)
            ending_by(until, settled)
            ending_by(until, self._open)
        heard = Heard(until, settled, self._open, self._speller.language, attached=attached)
        if finished:
            heard = heard._replace(settled=settled + self._open, last=True, error=self._slot.failure)
        if self._report(heard):
            self._start_next_word()

    def _start_next_word(self) -> None:
        """The open one was made final as it stood."""
        self._speller.forget_open_word()
        self._open, self._open_is_final, self._rest_start = [], True, None

    def _keep_only_the_rest(self, settled: list[Word], tokens: Tokens) -> bool:
        """The speller's first word went out in a final. Leave only what has been added to it since.

        True when there first is such a rest.
        """
        self._open_is_final = not settled
        words = settled or self._open
        word = words[0]
        if len(word.word) == 1:
            del words[0]
            return False
        is_new = self._rest_start is None
        if self._rest_start is None:
            self._rest_start = (self._offset + int(tokens.frames[0]) * self._frame_samples) / SAMPLE_RATE
        start = self._rest_start
        words[0] = word._replace(word=word.word[1:], start=start, end=max(word.end, start))
        return is_new
