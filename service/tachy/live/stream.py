"""A live stream: audio in from one side, results out of the other, from threads or from asyncio."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Self

from tachy.live.listener import Listener
from tachy.live.messages import LiveAudio, Messages
from tachy.live.utterances import LiveResult, Utterances
from tachy.live.wakeup import Wakeup
from tachy.pipeline.pipeline import Pipeline, RecognizerClosed
from tachy.pipeline.request import PreparedRequest
from tachy.text.transcript import Word
from tachy_engines.backend import Samples
from tachy_engines.config import SAMPLE_RATE
from tachy_engines.errors import TachyError

MAX_BACKLOG = 4 * SAMPLE_RATE
"""`feed` waits while more than this is unheard, and takes a long message in slices of this length."""


class TooManyStreams(TachyError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"All {limit} live streams are in use. Try again later, or raise max_streams.")


class Stream:
    """Feed it from one thread or task, and iterate over it (`for` or `async for`) from one.

    Iteration ends after the result that answers `finish`, or at `close`. Either frees the stream's place.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        listener_type: type[Listener],
        request: PreparedRequest,
        endpointing: float | None,
        interim: bool,
        on_end: Callable[[], None],
    ) -> None:
        self.heard_seconds = 0.0
        """How far into the audio the model has listened."""
        self._pipeline, self._listener_type, self._on_end = pipeline, listener_type, on_end
        self._phrases, self._prompt = request.phrases, request.prompt
        self._warnings, self._stage = request.warnings, request.word_stage()
        self._utterances = Utterances(
            endpointing,
            listener_type.MIN_PAUSE,
            listener_type.GROWING,
            interim,
            request.language,
            self._stage,
        )
        self._lock = threading.RLock()
        self._room, self._news = Wakeup(), Wakeup()
        self._listener: Listener | None = None
        self._waiting: deque[Samples | None] = deque()
        """What came while a turn was being flushed: audio, and None for each `finalize`."""
        self._fed = self._given = 0
        self._messages = Messages(MAX_BACKLOG)
        self._flushing = self._finishing = self._ended = False
        self._error: BaseException | None = None
        pipeline.at_work[self] = None
        if pipeline.closed:
            self.fail(RecognizerClosed())

    @property
    def warnings(self) -> tuple[str, ...]:
        """The request's, and those that its filters have given so far."""
        return self._warnings + (self._stage.warnings if self._stage else ())

    def feed(self, audio: LiveAudio) -> None:
        """Add mono audio at 16 kHz: an array, or 16-bit little-endian PCM cut at any byte.

        It waits while the model is some seconds behind.
        """
        for samples in self._messages.slices(audio):
            if not self._has_room():
                self._room.wait(self._has_room)
            self._add(samples)

    async def feed_async(self, audio: LiveAudio) -> None:
        for samples in self._messages.slices(audio):
            if not self._has_room():
                await self._room.wait_async(self._has_room)
            self._add(samples)

    def finalize(self) -> None:
        """End the utterance here. One `flushed` result answers each call, and the stream goes on."""
        self._add(None)

    def finish(self) -> None:
        """No more audio will come. A `flushed` result with the last words is the last one."""
        with self._lock:
            if not self._finishing and not self._ended:
                self._finishing = True
                self._waiting.append(None)
                self._pass_on()

    def poll(self) -> list[LiveResult]:
        """The results that are ready, without waiting."""
        if not self._error and not self._utterances.has_result():
            return []
        with self._lock:
            results = list(iter(self._utterances.take, None))
        if self._error and not results:
            raise self._error
        return results

    def close(self) -> None:
        """Drop the audio that is still unheard."""
        self._end(None)

    def fail(self, error: BaseException) -> None:
        """Close it, and have its feeder and its reader raise `error`."""
        self._end(error)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> LiveResult:
        while (result := self._take(StopIteration)) is None:
            self._news.wait(self._has_news)
        return result

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> LiveResult:
        while (result := self._take(StopAsyncIteration)) is None:
            await self._news.wait_async(self._has_news)
        return result

    def _take(self, stop: type[Exception]) -> LiveResult | None:
        with self._lock:
            result = self._utterances.take()
            if result is None and self._ended:
                raise self._error or stop
            return result

    def _has_news(self) -> bool:
        return self._ended or self._utterances.has_result()

    def _has_room(self) -> bool:
        return self._ended or self._fed - self.heard_seconds * SAMPLE_RATE <= MAX_BACKLOG

    def _add(self, samples: Samples | None) -> None:
        with self._lock:
            if self._finishing or self._ended:
                raise self._error or TachyError("The stream has ended. Open a new one.")
            if samples is not None:
                self._fed += len(samples)
                if self._listener and not self._flushing:
                    self._given = self._fed
                    self._listener.feed(samples)
                    return
                if self._flushing:
                    samples = samples.copy()  # It has to wait, and a microphone's callback reuses its buffer.
            self._waiting.append(samples)
            self._pass_on()

    def _pass_on(self) -> None:
        try:
            while self._waiting and not self._flushing:
                samples = self._waiting.popleft()
                if samples is not None:
                    if self._listener is None:
                        self._listener = self._listener_type(
                            self._pipeline, self._phrases, self._prompt, self._given, self
                        )
                    self._given += len(samples)
                    self._listener.feed(samples)
                elif self._listener is None:
                    self._end_turn([])
                else:
                    self._flushing = True
                    self._listener.finish()
        except TachyError as error:
            self.fail(error)

    def _end_turn(self, settled: list[Word]) -> None:
        self.heard_seconds = self._given / SAMPLE_RATE
        self._utterances.flush(settled, self.heard_seconds)
        if self._finishing and not self._waiting:
            self.close()
        self._news.notify()

    def _end(self, error: BaseException | None) -> None:
        with self._lock:
            if self._ended:
                return
            self._error = error
            self._waiting.clear()
            self._release()
            self._pipeline.at_work.pop(self, None)
            self._on_end()
            self._ended = True
        self._room.notify()
        self._news.notify()

    def _release(self) -> None:
        listener, self._listener = self._listener, None
        if listener:
            listener.release()

    # The listener's side.

    def _advanced(self, until: float) -> None:
        self.heard_seconds = until
        if self._room.waiters:
            self._room.notify()

    def _heard(self, settled: list[Word], tentative: list[Word], until: float) -> bool:
        with self._lock:
            taken = not self._ended and self._utterances.hear(settled, tentative, until)
        self._advanced(until)
        if self._news.waiters:
            self._news.notify()
        return taken

    def _flushed(self, settled: list[Word]) -> None:
        with self._lock:
            if self._ended:
                return
            self._release()
            self._flushing = False
            self._end_turn(settled)
            self._pass_on()
        self._room.notify()
