"""One upload's job, seen from the event loop. It ends when its client leaves."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from typing import IO, Self, TypeVar

from starlette.requests import Request

from tachy.api.middleware import exchange_of
from tachy.api.refusals import ClientLeft, let_go_of_audio
from tachy.api.service import Service
from tachy.pipeline.request import RequestOptions
from tachy.text.transcript import Transcript, Word, detects_language

MANY_WORDS = 500

T = TypeVar("T")


class UploadJob:
    def __init__(
        self,
        service: Service,
        request: Request,
        audio: bytes | IO[bytes],
        options: RequestOptions,
        *,
        partial: bool = False,
    ) -> None:
        self._service, self._exchange = service, exchange_of(request)
        self._words: list[Word] = []
        self._finished = False
        self._changed = asyncio.Event()
        self._future = service.recognizer.submit(
            audio,
            options=options,
            limits=service.limits,
            on_words=(lambda words: service.call_soon(self._on_words, words)) if partial else None,
        )
        self._future.add_done_callback(lambda future: service.call_soon(self._on_done, future))
        # Once the body has been read, the only message left to come is the disconnect.
        self._departure = asyncio.ensure_future(request.receive())
        future = self._future
        self._departure.add_done_callback(lambda _: future.cancel())
        service.jobs.add(future.cancel)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._departure.cancel()
        self._future.cancel()
        self._service.jobs.remove(self._future.cancel)
        # Its callbacks point back here, and a cycle would keep the audio until a collection.
        del self._future

    async def next_words(self) -> list[Word]:
        """Those that have become certain since the last call. Empty at the end."""
        while not self._words and not self._finished:
            self._changed.clear()
            await self._changed.wait()
        words, self._words = self._words, []
        return words

    async def transcript(self) -> Transcript:
        while await self.next_words():
            pass
        if self._future.cancelled():
            self._service.require_going_on()
            raise ClientLeft
        transcript = self._future.result()
        self._exchange.audio_seconds = transcript.duration
        self._exchange.warnings += transcript.warnings
        return transcript

    def _on_words(self, words: list[Word]) -> None:
        self._words += words
        self._changed.set()

    def _on_done(self, future: Future[Transcript]) -> None:
        if not future.cancelled():
            let_go_of_audio(future.exception())
        self._finished = True
        self._changed.set()


async def rendered(transcript: Transcript, render: Callable[[], T], *, reads_language: bool = False) -> T:
    """Live streams would notice hours of words being written out, or the language detector loading."""
    slow = len(transcript.words) > MANY_WORDS or (reads_language and detects_language(transcript))
    return await asyncio.to_thread(render) if slow else render()
