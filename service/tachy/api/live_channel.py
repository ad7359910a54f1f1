"""One channel of a socket: a live stream, and the task that passes its results on."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import NamedTuple

from tachy.api.service import close_what_opened
from tachy.audio import SAMPLE_RATE
from tachy.live.stream import Stream
from tachy.live.utterances import LiveResult
from tachy.pipeline.request import RequestOptions
from tachy.recognizer import Recognizer
from tachy.text.transcript import join_words
from tachy_engines.backend import Samples
from tachy_engines.errors import OptionError

QUIET_POLL_SECONDS = 0.05

OnResult = Callable[[LiveResult], Awaitable[None]]


class LaneOptions(NamedTuple):
    request: RequestOptions
    endpointing: float | None
    interim: bool


class Lane:
    """Its options can change on the way, while its times go on from the socket's first audio."""

    def __init__(self, recognizer: Recognizer, tasks: asyncio.TaskGroup, on_result: OnResult) -> None:
        self.on_quiet: Callable[[float], Awaitable[None]] | None = None
        """While set, it is called now and then with how far the model has listened without a new result."""
        self.warnings: list[str] = []
        self._recognizer, self._tasks, self._on_result = recognizer, tasks, on_result
        self._opening: Future[Stream] = Future()
        self._fed_samples = 0

    @property
    def fed_seconds(self) -> float:
        return self._fed_samples / SAMPLE_RATE

    async def open(self, options: LaneOptions) -> None:
        opening = self._opening = Future[Stream]()
        if options.request.boost:  # However few: the first list also loads a dictionary.
            await asyncio.to_thread(self._open_stream, options, opening)
        else:
            self._open_stream(options, opening)
        self._stream, self.options = opening.result(), options
        self.warnings = list(self._stream.warnings)
        self._relay = self._tasks.create_task(self._pass_on(self._stream, self.fed_seconds))

    async def change(self, options: LaneOptions) -> None:
        """Flushes the utterance. Options that are refused with `OptionError` leave the old ones in force."""
        await self.finish()
        try:
            await self.open(options)
        except OptionError:
            await self.open(self.options)
            raise

    async def feed(self, samples: Samples) -> None:
        """Waits while the model is behind, which slows the client through TCP."""
        await self._stream.feed_async(samples)
        self._fed_samples += len(samples)

    def finalize(self) -> None:
        self._stream.finalize()

    async def finish(self) -> None:
        """Returns when the last result, a flushed one, has been passed on."""
        self._stream.finish()
        await self._relay

    def close(self) -> None:
        self._opening.add_done_callback(close_what_opened)

    def _open_stream(self, options: LaneOptions, opening: Future[Stream]) -> None:
        request, endpointing, interim = options
        try:
            opening.set_result(
                self._recognizer.stream(options=request, endpointing=endpointing, interim=interim)
            )
        except Exception as error:
            opening.set_exception(error)

    async def _pass_on(self, stream: Stream, offset: float) -> None:
        while True:
            try:
                result = await (self._next_while_watching(stream, offset) if self.on_quiet else anext(stream))
            except StopAsyncIteration:
                return
            await self._on_result(_shifted(result, offset) if offset else result)

    async def _next_while_watching(self, stream: Stream, offset: float) -> LiveResult:
        while self.on_quiet:
            # Read first: any word before this point is then sure to show as a result.
            heard = stream.heard_seconds
            try:
                async with asyncio.timeout(QUIET_POLL_SECONDS):
                    return await anext(stream)
            except TimeoutError:
                await self.on_quiet(offset + heard)
        return await anext(stream)


def _shifted(result: LiveResult, offset: float) -> LiveResult:
    words = [
        word._replace(start=round(word.start + offset, 3), end=round(word.end + offset, 3))
        for word in result.words
    ]
    return result._replace(words=words, start=result.start + offset, end=result.end + offset)


def without_late_mark(result: LiveResult) -> LiveResult:
    """Drop punctuation for a word that has already gone out, where a protocol has no way to add it."""
    if not (result.attached and result.words) or any(map(str.isalnum, result.words[0].word)):
        return result
    text = join_words(result.words[1:])
    settled = max(0, result.settled - (len(result.text) - len(text)))
    return result._replace(text=text, words=result.words[1:], settled=settled, attached=False)
