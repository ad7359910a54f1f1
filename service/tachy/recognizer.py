"""A loaded model, and the ways to give it audio."""

import os
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError, Future
from dataclasses import replace
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Literal, Self, overload

import numpy as np

from tachy.audio import AudioError, AudioSource
from tachy.live.stream import Stream, StreamOptions, TooManyStreams, prepare
from tachy.live.utterances import DEFAULT_ENDPOINTING
from tachy.pipeline.pipeline import Pipeline
from tachy.pipeline.request import DEFAULT_OPTIONS, RECORDINGS_ONLY, PreparedRequest, RequestOptions
from tachy.recordings.future import JobFuture
from tachy.recordings.job import Job
from tachy.recordings.read_ahead import read_ahead
from tachy.recordings.routes import start_job
from tachy.recordings.worker_route import WorkerRoute
from tachy.scheduler import AnyScheduler, Priority, Scheduler
from tachy.system.quota import Quota
from tachy.text.transcript import Transcript, Word
from tachy_engines.checkpoints import DEFAULT_MODEL, load_checkpoint
from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.chunk_size import with_chunk_size
from tachy_engines.devices import open_backend, resolve_devices
from tachy_engines.errors import OptionError
from tachy_engines.options import DEFAULT_STREAMS, EngineOptions
from tachy_engines.speakers import head_for


def load(
    model: str | Path = DEFAULT_MODEL, device: str = "auto", *, _warm: bool = True, **engine: Any
) -> "Recognizer":
    """Load `starter`, a Hugging Face id, a `.nemo` file or a folder, and return when it is ready.

    The keywords are the fields of `EngineOptions`: `precision`, `max_streams` and so on.
    `_warm` is for the command line alone, whose one-off runs start sooner without it.
    """
    options = EngineOptions(**engine)
    devices = resolve_devices(device, options.precision)
    checkpoint = with_chunk_size(load_checkpoint(model), options.chunk_ms)
    has_head = head_for(checkpoint) is not None
    scheduler = Scheduler([partial(open_backend, checkpoint, name, options, warm=_warm) for name in devices])
    return Recognizer(checkpoint, scheduler, options.max_streams * len(devices), labels_speakers=has_head)


class Recognizer:
    """Safe to share between threads: their audio is batched together. Closing it frees the device.

    Every way in takes the fields of `RequestOptions` as keywords: `boost`, `language` and so on.
    `options` gives them as one value.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        scheduler: AnyScheduler,
        max_streams: int = DEFAULT_STREAMS,
        quota: Callable[[int], Quota] = Quota,
        labels_speakers: bool = False,
    ) -> None:
        self.checkpoint = checkpoint
        self.scheduler = scheduler
        self.labels_speakers = labels_speakers
        """Whether the model has a speaker head, which `speakers` needs."""
        if scheduler.live:  # A built folder may hold fewer slots than were asked for.
            max_streams = min(max_streams, scheduler.live.slots * len(scheduler.devices))
        self.max_streams, self._streams = max_streams, quota(max_streams)
        self._pipeline = Pipeline(checkpoint, scheduler, labels_speakers)
        self._workers = WorkerRoute(self._pipeline, checkpoint)

    def transcribe(
        self, audio: AudioSource, *, options: RequestOptions | None = None, **keywords: Any
    ) -> Transcript:
        """Transcribe a path, a file's bytes, a binary file or an array at 16 kHz, of any length."""
        news: SimpleQueue[Job] = SimpleQueue()
        job = start_job(self._pipeline, audio, self._prepare(options, keywords).compile(), None, news.put)
        try:
            while job.outcome is None:
                if not news.get().collects_itself:
                    job.collect()
        finally:
            if job.outcome is None:
                job.fail(CancelledError())
        if isinstance(job.outcome, BaseException):
            raise job.outcome
        return job.outcome

    @overload
    def transcribe_many(
        self, audio: Iterable[AudioSource], *, return_errors: Literal[False] = ..., **keywords: Any
    ) -> Generator[Transcript, None, None]: ...

    @overload
    def transcribe_many(
        self, audio: Iterable[AudioSource], *, return_errors: bool, **keywords: Any
    ) -> Generator[Transcript | AudioError, None, None]: ...

    def transcribe_many(
        self,
        audio: Iterable[AudioSource],
        *,
        return_errors: bool = False,
        options: RequestOptions | None = None,
        **keywords: Any,
    ) -> Generator[Transcript | AudioError, None, None]:
        """Yield a transcript for each recording, in order, reading only as far ahead as fills the device.

        With `return_errors`, a recording that cannot be read or heard yields its `AudioError`, and the
        rest go on. Arrays are read late: leave each unchanged until its transcript comes.
        """
        one_array = isinstance(audio, np.ndarray) and audio.ndim < 2 and audio.dtype.kind in "fiu"
        if one_array or isinstance(audio, str | bytes | bytearray | os.PathLike) or hasattr(audio, "read"):
            raise OptionError("transcribe_many takes several recordings. Use transcribe, or pass a list.")
        request = self._prepare(options, keywords).compile()
        return read_ahead(self._pipeline, self._workers, request, audio, return_errors)

    def submit(
        self,
        audio: AudioSource,
        *,
        priority: Priority | None = None,
        on_words: Callable[[list[Word]], object] | None = None,
        options: RequestOptions | None = None,
        **keywords: Any,
    ) -> Future[Transcript]:
        """Start `transcribe` and return at once. Cancelling the future stops the work at any stage.

        By default a recording that fits one clip goes ahead of longer ones. `on_words` gets each channel's
        words in order as they become certain, on a thread that all jobs share, so it must be quick.
        They have no `speaker`, which is known only at the end.
        """
        request = self._prepare(options, keywords)
        return JobFuture(
            lambda on_news: start_job(self._pipeline, audio, request, priority, on_news, on_words)
        )

    def stream(
        self,
        *,
        endpointing: float | None = DEFAULT_ENDPOINTING,
        interim: bool = True,
        options: RequestOptions | None = None,
        **keywords: Any,
    ) -> Stream:
        """Open a live stream, or raise `TooManyStreams`.

        An utterance ends at a pause of `endpointing` seconds; with None, only on `finalize`.
        A new `boost` list is compiled here, which takes tens of milliseconds for a thousand phrases.
        """
        if unknown := RECORDINGS_ONLY.intersection(keywords):
            raise TypeError(f"stream() got an unexpected keyword argument {min(unknown)!r}")
        request = _request_options(options, keywords)
        prepared = prepare(self._pipeline, StreamOptions(request, endpointing, interim))
        if self.scheduler.failure:
            raise self.scheduler.failure
        if not self._streams.take():
            raise TooManyStreams(self.max_streams)
        return Stream(self._pipeline, prepared, self._streams.give_back)

    @property
    def languages(self) -> tuple[str, ...]:
        """The codes of those that the model writes. Empty if they are not known."""
        return self._pipeline.languages.written

    @property
    def open_streams(self) -> int:
        return self._streams.used

    def close(self) -> None:
        """Work under way fails with an error that says so."""
        self._pipeline.close()
        self._workers.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _prepare(self, options: RequestOptions | None, keywords: dict[str, Any]) -> PreparedRequest:
        return self._pipeline.prepare(_request_options(options, keywords))


def _request_options(options: RequestOptions | None, keywords: dict[str, Any]) -> RequestOptions:
    if options is None:
        return RequestOptions(**keywords) if keywords else DEFAULT_OPTIONS
    return replace(options, **keywords) if keywords else options
