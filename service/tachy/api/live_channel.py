"""One channel of a socket: a live stream, and the task that passes its results on."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import Future

from tachy.api.service import close_what_opened
from tachy.audio import SAMPLE_RATE
from tachy.live.results import LiveResult
from tachy.live.stream import Stream, StreamOptions
from tachy.recognizer import Recognizer
from tachy.text.transcript import join_words
from tachy_engines.backend import Samples
from tachy_engines.errors import OptionError

QUIET_POLL_SECONDS = 0.05
MAX_UNANSWERED_FLUSHES = 16

OnResult = Callable[[LiveResult], Awaitable[None]]


class LiveChannel:
    def __init__(self, recognizer: Recognizer, tasks: asyncio.TaskGroup, on_result: OnResult) -> None:
        self.on_quiet: Callable[[float], Awaitable[None]] | None = None
        """While set, it is called now and then with how far the model has listened without a new result."""
        self._recognizer, self._tasks, self._on_result = recognizer, tasks, on_result
        self._opening: Future[Stream] = Future()
        self._fed_samples = self._unanswered_flushes = 0
        self._all_answered = asyncio.Event()
        self._relay: asyncio.Task[None] | None = None

    @property
    def fed_seconds(self) -> float:
        return self._fed_samples / SAMPLE_RATE

    @property
    def warnings(self) -> list[str]:
        return list(self._stream.warnings)

    async def open(self, options: StreamOptions) -> None:
        await _compiling(self._open_stream, options)
        self._stream, self.options = self._opening.result(), options
        self._relay = self._tasks.create_task(self._pass_on())

    async def change(self, options: StreamOptions) -> None:
        """Returns when the words so far are passed on. After an `OptionError` the old options hold."""
        self._expect_flush()
        try:
            await _compiling(self._stream.change, options)
        except OptionError:
            self._unanswered_flushes -= 1
            raise
        self.options = options
        await self._all_answered.wait()

    async def feed(self, samples: Samples) -> None:
        """Waits while the model is behind, which slows the client through TCP."""
        await self._stream.feed_async(samples)
        self._fed_samples += len(samples)

    async def finalize(self) -> None:
        """Waits while the model is behind, as `feed` does."""
        if self._unanswered_flushes >= MAX_UNANSWERED_FLUSHES:
            await self._all_answered.wait()
        self._expect_flush()
        self._stream.finalize()

    async def finish(self) -> None:
        """Returns when the last result, a flushed one, has been passed on."""
        self._stream.finish()
        assert self._relay
        await self._relay

    def close(self) -> None:
        self._opening.add_done_callback(close_what_opened)
        # These point back here, and a cycle would keep the stream's phrases until a collection.
        self._relay = self.on_quiet = None
        del self._on_result

    def _open_stream(self, options: StreamOptions) -> None:
        request, endpointing, interim = options
        try:
            self._opening.set_result(
                self._recognizer.stream(options=request, endpointing=endpointing, interim=interim)
            )
        except Exception as error:
            self._opening.set_exception(error)

    def _expect_flush(self) -> None:
        self._unanswered_flushes += 1
        self._all_answered.clear()

    async def _pass_on(self) -> None:
        while True:
            try:
                result = await (self._next_while_watching() if self.on_quiet else anext(self._stream))
            except StopAsyncIteration:
                return
            await self._on_result(result)
            self._unanswered_flushes -= result.flushed
            if result.flushed and not self._unanswered_flushes:
                self._all_answered.set()

    async def _next_while_watching(self) -> LiveResult:
        while self.on_quiet:
            # Read first: any word before this point is then sure to show as a result.
            heard = self._stream.heard_seconds
            try:
                async with asyncio.timeout(QUIET_POLL_SECONDS):
                    return await anext(self._stream)
            except TimeoutError:
                await self.on_quiet(heard)
        return await anext(self._stream)


async def _compiling(call: Callable[[StreamOptions], None], options: StreamOptions) -> None:
    """Off the event loop if there are phrases or filters, however few: their first use loads tables."""
    if options.request.slow_to_prepare:
        await asyncio.to_thread(call, options)
    else:
        call(options)


def without_late_mark(result: LiveResult) -> LiveResult:
    """Drop punctuation for a word that has already gone out, where a protocol has no way to add it."""
    if not (result.attached and result.words) or any(map(str.isalnum, result.words[0].word)):
        return result
    return without_first_words(result, 1)


def without_first_words(result: LiveResult, count: int) -> LiveResult:
    text = join_words(result.words[count:])
    settled = max(0, result.settled - (len(result.text) - len(text)))
    return result._replace(text=text, words=result.words[count:], settled=settled, attached=False)
