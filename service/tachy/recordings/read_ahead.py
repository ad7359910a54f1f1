"""Many recordings at once: enough under way to fill the device's batches, and results in order."""

import os
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, cast

from tachy.audio import AudioError, AudioLimits, AudioSource, Excerpt
from tachy.audio.process_pool import DecoderPool
from tachy.pipeline.pipeline import Pipeline, Request, Sent
from tachy.recordings.job import Job
from tachy.scheduler import Priority
from tachy.text.transcript import Transcript
from tachy_engines.backend import Clip, Samples
from tachy_engines.config import SAMPLE_RATE

FILES_BEFORE_PROCESSES = 32
"""Fewer are done before a process could start."""
MAX_UNYIELDED = 16_384
APPETITES_UNYIELDED = 8
"""Batches finish out of order, so reading goes on past a recording that is not done, but only this far."""


class _Entry:
    __slots__ = ("file", "future", "length", "outcome", "reading", "sent", "unheard")

    def __init__(self) -> None:
        self.future: Future[Any] | None = None
        self.file: AudioSource | None = None
        """While another process decodes it."""
        self.sent: Sent | None = None
        self.outcome: Transcript | BaseException | None = None
        self.reading = False
        self.length = self.unheard = 0


class Window:
    """The recordings between the input and the output. Only the caller's thread touches it."""

    def __init__(self, pipeline: Pipeline, request: Request, limits: AudioLimits) -> None:
        self._pipeline, self._request, self._limits = pipeline, request, limits
        self._boost = pipeline.booster.compile(request.phrases)
        self._appetite = pipeline.scheduler.appetite_samples
        # A CPU is far slower than decoding. There, more long files at once would only finish later.
        self._max_reading = 2 if pipeline.scheduler.devices[0] == "cpu" else 2 * pipeline.readers.count
        self._entries: deque[_Entry] = deque()
        self._by_future: dict[Future[Any], _Entry] = {}
        self._news: SimpleQueue[Future[Any]] = SimpleQueue()
        self._pool: DecoderPool | None = None
        self._files = self._decoding = self._reading = self._unheard = self._unyielded = 0

    def run(
        self, sources: Iterable[AudioSource], return_errors: bool
    ) -> Generator[Transcript | AudioError, None, None]:
        entries, news = self._entries, self._news
        remaining = iter(sources)
        more, input_error = True, None
        try:
            while more or entries:
                if started := more and self._has_room():
                    try:
                        source = next(remaining)
                    except StopIteration:
                        more = False
                    except Exception as error:  # What came before it is still owed to the caller.
                        more, input_error = False, error
                    else:
                        self._start(source)
                if entries and (outcome := entries[0].outcome) is not None:
                    self._unyielded -= entries.popleft().length
                    if isinstance(outcome, Transcript) or (return_errors and isinstance(outcome, AudioError)):
                        yield outcome
                    else:
                        raise outcome
                elif not started:
                    self._note(news.get())
                if not news.empty():
                    self._note(news.get())
            if input_error:
                raise input_error
        finally:
            for future in self._by_future:
                future.cancel()

    def _has_room(self) -> bool:
        return (
            self._unheard < self._appetite
            and self._reading < self._max_reading
            and (self._pool is None or self._decoding < self._pool.appetite)
            and self._unyielded < APPETITES_UNYIELDED * self._appetite
            and len(self._entries) < MAX_UNYIELDED
        )

    def _start(self, source: AudioSource) -> None:
        entry = _Entry()
        self._entries.append(entry)
        if isinstance(source, str | os.PathLike | Excerpt) and not self._request.separate:
            self._files += 1
            if self._files == FILES_BEFORE_PROCESSES:
                self._pool = self._pipeline.decoder_pool()
            if self._pool and self._pool.ready:
                entry.file, entry.future = source, self._pool.submit(source, self._limits)
                self._decoding += 1
                self._follow(entry)
                return
        self._send(entry, source, self._pipeline.ready_power(source, self._request, self._limits))

    def _send(self, entry: _Entry, source: AudioSource, power: float | None) -> None:
        """With its `power`, the source is a clip that the model can take as it is."""
        pipeline, request = self._pipeline, self._request
        if power is None:
            entry.future = Job(pipeline, source, request, Priority.BULK, self._limits, on_read=self._news.put)
            entry.reading = True
            self._reading += 1
        else:
            samples = cast(Samples, source)
            entry.sent = pipeline.send(
                Clip(samples, self._boost.graph, request.prompt), Priority.BULK, 0, power
            )
            entry.future = entry.sent.tokens
            entry.unheard = entry.length = len(samples)
            self._unheard += entry.length
        self._follow(entry)

    def _follow(self, entry: _Entry) -> None:
        if entry.future is None:
            self._finish(entry)
        else:
            self._by_future[entry.future] = entry
            entry.future.add_done_callback(self._news.put)

    def _note(self, future: Future[Any]) -> None:
        """A file is decoded, a job has read all its audio, or a job or a clip is done."""
        entry = self._by_future.get(future)
        if entry is None:
            return
        if entry.file is not None:
            file, entry.file = entry.file, None
            self._decoding -= 1
            del self._by_future[future]
            self._send(entry, *(future.result() or (file, None)))
            return
        if entry.reading:
            entry.reading = False
            entry.unheard = cast(Job, future).unheard_samples
            self._reading -= 1
            self._unheard += entry.unheard
        if entry.sent or future.done():
            del self._by_future[future]
            self._finish(entry)

    def _finish(self, entry: _Entry) -> None:
        try:
            if entry.sent:
                outcome = self._pipeline.transcript(entry.sent, entry.length, self._request, self._boost)
            else:
                outcome = cast(Job, entry.future).result()
                entry.length = round(outcome.duration * SAMPLE_RATE)
            entry.outcome = outcome
        except Exception as error:
            entry.outcome = error
        entry.future = entry.sent = None
        self._unheard -= entry.unheard
        self._unyielded += entry.length
