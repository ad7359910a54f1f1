"""A live stream: audio in from one side, results out of the other, from threads or from asyncio."""

import threading
from collections import deque
from collections.abc import Callable
from typing import NamedTuple, Self

from tachy.filters.stage import WordStage
from tachy.live.cached import CachedListener
from tachy.live.labelling import StreamVoices
from tachy.live.levels import Levels
from tachy.live.listener import Heard, Listener, Turn
from tachy.live.messages import LiveAudio, Messages
from tachy.live.results import LiveResult
from tachy.live.utterances import Utterances
from tachy.live.wakeup import Wakeup
from tachy.live.windowed import WindowedListener
from tachy.pipeline.pipeline import Pipeline
from tachy.pipeline.request import PreparedRequest, RequestOptions
from tachy.scheduler.interface import RecognizerClosed
from tachy_engines.backend import Samples
from tachy_engines.config import SAMPLE_RATE
from tachy_engines.errors import OptionError, TachyError

MAX_BACKLOG = 4 * SAMPLE_RATE
"""`feed` waits while more than this and a hop is unheard, and takes a long message in slices this long."""


class StreamOptions(NamedTuple):
    request: RequestOptions
    endpointing: float | None
    interim: bool


class PreparedStream(NamedTuple):
    options: StreamOptions
    request: PreparedRequest


def prepare(pipeline: Pipeline, options: StreamOptions) -> PreparedStream:
    """A new list to boost is compiled here, which takes tens of milliseconds for a thousand phrases."""
    if options.endpointing is not None and not 0 <= options.endpointing < float("inf"):
        raise OptionError(f"endpointing is {options.endpointing}. Use seconds, zero or more, or None.")
    return PreparedStream(options, pipeline.prepare(options.request).compile())


class TooManyStreams(TachyError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"All {limit} live streams are in use. Try again later, or raise max_streams.")


class Stream:
    """Feed it from one thread or task, and iterate over it (`for` or `async for`) from one.

    Iteration ends after the result that answers `finish`, or at `close`. Either frees the stream's place.
    """

    def __init__(self, pipeline: Pipeline, prepared: PreparedStream, on_end: Callable[[], None]) -> None:
        self.heard_seconds = 0.0
        """How far into the audio the model has listened."""
        self._pipeline, self._on_end = pipeline, on_end
        speakers = prepared.request.options.speakers
        self._voices = StreamVoices(pipeline.alphabet.frame_samples, speakers) if speakers else None
        cached = bool(pipeline.scheduler.live) and not speakers  # Only a clip comes with voices.
        self._listener_type: type[Listener] = CachedListener if cached else WindowedListener
        self._most_backlog = MAX_BACKLOG + (0 if cached else pipeline.scheduler.hop_seconds * SAMPLE_RATE)
        self._levels = Levels()
        self._finals: deque[LiveResult] = deque()
        """Those that were made under earlier options, and not yet read."""
        self._stage: WordStage | None = None
        self._adopt(prepared)
        self._lock = threading.RLock()
        self._room, self._news = Wakeup(), Wakeup()
        self._listener: Listener | None = None
        self._waiting: deque[Samples | PreparedStream | None] = deque()
        """What came while a turn was being flushed: audio, new options, and None for each `finalize`."""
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
        return self._request.warnings + (self._stage.warnings if self._stage else ())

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

    def change(self, options: StreamOptions) -> None:
        """As `finalize`, and what follows is heard with these options. A refusal changes nothing."""
        for name in ("redact", "speakers"):
            if getattr(options.request, name) != getattr(self._request.options, name):
                raise OptionError(f"{name} cannot change during a stream. Open a new one.")
        prepared = prepare(self._pipeline, options)
        with self._lock:
            self._add(None)
            self._waiting.append(prepared)
            self._pass_on()

    def poll(self) -> list[LiveResult]:
        """The results that are ready, without waiting."""
        if not self._error and not self._has_result():
            return []
        with self._lock:
            results = list(iter(self._next_result, None))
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
            result = self._next_result()
            if result is None and self._ended:
                raise self._error or stop
            return result

    def _has_news(self) -> bool:
        return self._ended or self._has_result()

    def _has_result(self) -> bool:
        return bool(self._finals) or self._utterances.has_result()

    def _next_result(self) -> LiveResult | None:
        return self._finals.popleft() if self._finals else self._utterances.take()

    def _adopt(self, prepared: PreparedStream) -> None:
        (_, endpointing, interim), request = prepared
        stage, listener = request.word_stage(), self._listener_type
        if stage and self._stage:
            stage.go_on_from(self._stage)
        self._request, self._stage = request, stage
        self._utterances = Utterances(
            endpointing,
            listener.MIN_PAUSE,
            listener.GROWING,
            interim,
            request.language,
            self._stage,
            self._levels,
            self.heard_seconds,
            self._voices,
        )

    def _has_room(self) -> bool:
        return self._ended or self._fed - self.heard_seconds * SAMPLE_RATE <= self._most_backlog

    def _add(self, samples: Samples | None) -> None:
        with self._lock:
            if self._finishing or self._ended:
                raise self._error or TachyError("The stream has ended. Open a new one.")
            if samples is not None:
                self._fed += len(samples)
                if self._listener and not self._flushing:
                    self._give(self._listener, samples)
                    return
                if self._flushing:
                    samples = samples.copy()  # It has to wait, and a microphone's callback reuses its buffer.
            self._waiting.append(samples)
            self._pass_on()

    def _pass_on(self) -> None:
        try:
            while self._waiting and not self._flushing:
                item = self._waiting.popleft()
                if isinstance(item, PreparedStream):
                    self._finals.extend(iter(self._utterances.take, None))
                    self._adopt(item)
                elif item is not None:
                    self._give(self._listener or self._start_turn(), item)
                elif self._listener is None:
                    self._end_turn(Heard(0, [], []))
                else:
                    self._flushing = True
                    self._listener.finish()
        except TachyError as error:
            self.fail(error)

    def _start_turn(self) -> Listener:
        track = self._voices.track if self._voices else None
        turn = Turn(self._request, self._given, self._utterances.pause, self._levels, self._hear, track)
        self._listener = self._listener_type(self._pipeline, turn)
        return self._listener

    def _give(self, listener: Listener, samples: Samples) -> None:
        self._given += len(samples)
        self._levels.add(samples)
        listener.feed(samples)

    def _end_turn(self, heard: Heard) -> None:
        self.heard_seconds = self._given / SAMPLE_RATE
        is_last = self._finishing and not self._waiting
        self._utterances.flush(heard._replace(until=self.heard_seconds), goes_on=not is_last)
        if is_last:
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

    def _hear(self, heard: Heard) -> bool:
        """The listener's one way in. For a cache-aware model it runs on the device's thread, every chunk."""
        made_final = False
        if heard.error:
            self.fail(heard.error)
        elif heard.last:
            with self._lock:
                if not self._ended:
                    self._release()
                    self._flushing = False
                    self._end_turn(heard)
                    self._pass_on()
        else:
            if heard.tentative is not None or heard.until >= self._utterances.due:
                with self._lock:
                    made_final = not self._ended and self._utterances.hear(heard)
                if self._news.waiters:
                    self._news.notify()
            self.heard_seconds = max(self.heard_seconds, heard.until)
        if self._room.waiters:
            self._room.notify()
        return made_final
