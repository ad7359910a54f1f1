"""`POST /subtitles`: subtitles from the words on the page, so that the audio need not be heard again."""

import asyncio
import json
import time
from collections.abc import Callable
from contextlib import closing, nullcontext
from io import BytesIO
from typing import IO, Annotated, Any, Literal

from pydantic import BaseModel, Field, InstanceOf
from starlette.requests import Request
from starlette.types import Send

from tachy.api.refusals import ClientLeft, Refusal
from tachy.api.service import Service
from tachy.api.uploads import Upload, body_chunks
from tachy.text.subtitles import subtitles
from tachy.text.word_table import WordTable

MAX_WORDS = 100_000
"""About ten hours of speech."""
MAX_CHARACTERS = 20 * MAX_WORDS
MAX_BODY_BYTES = 12 * 2**20
LARGE_BODY_BYTES = 128 * 2**10
"""Larger requests are worked on one at a time."""
TURN_SECONDS, LOOP_GONE_SECONDS = 0.01, 30
_MOST_MARKS = {"{": 2 * MAX_WORDS, "[": 2 * MAX_WORDS, ",": 8 * MAX_WORDS}
"""Counted before the body is parsed, as each stands for a value that takes memory."""

Seconds = Annotated[float, Field(ge=0, le=1e7)]
Speaker = Annotated[int, Field(ge=0, lt=1000)]
Name = Annotated[str, Field(max_length=200)]


class _TimedWord(BaseModel):
    word: Annotated[str, Field(pattern=r"\S", max_length=10_000)]
    start: Seconds
    end: Seconds
    speaker: Speaker | None = None


class _Wanted(BaseModel):
    format: Literal["srt", "vtt"]
    words: Annotated[list[InstanceOf[WordTable]], Field(min_length=1, fail_fast=True)]
    names: Annotated[dict[Speaker, Name], Field(fail_fast=True)] | None = None


async def write_subtitles(service: Service, request: Request, send: Send) -> None:
    with service.request_slot(), closing(Upload(service.settings.max_upload_bytes)) as upload:
        async for chunk in body_chunks(request, service):
            upload.add(chunk)
            if upload.size > MAX_BODY_BYTES:
                raise _too_many()
            await upload.spill()
        # Once the body has been read, the only message left to come is the disconnect.
        departure = asyncio.ensure_future(request.receive())
        try:
            async with service.large_work if upload.size > LARGE_BODY_BYTES else nullcontext():
                turns = _Turns(service, departure)
                await turns.check()
                text = await asyncio.to_thread(_subtitles, await upload.source(), turns.go_on)
        finally:
            departure.cancel()
        headers = [(b"content-type", b"text/plain; charset=utf-8"), (b"content-length", b"%d" % len(text))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": text, "more_body": True})
        # This waits for a slow reader, so that its answer counts as a request under way.
        await send({"type": "http.response.body", "body": b""})


class _Turns:
    """Beside a thread that never waits, the event loop would wait for the GIL at each of its callbacks."""

    def __init__(self, service: Service, departure: asyncio.Future[Any]) -> None:
        self._service, self._departure, self._loop = service, departure, asyncio.get_running_loop()
        self._began = time.monotonic()

    async def check(self) -> None:
        self._service.require_going_on()
        if self._departure.done():
            raise ClientLeft

    def go_on(self) -> None:
        """From the thread, often. After its turn it waits for the loop to have had one."""
        if time.monotonic() - self._began > TURN_SECONDS:
            asyncio.run_coroutine_threadsafe(self.check(), self._loop).result(LOOP_GONE_SECONDS)
            self._began = time.monotonic()


def _subtitles(source: bytes | IO[bytes], go_on: Callable[[], None]) -> bytes:
    wanted, words = _read(source, go_on)
    if len(words) > MAX_WORDS or words.characters > MAX_CHARACTERS:
        raise _too_many()
    text = BytesIO()
    for cue in subtitles(words.parts(), wanted.format, wanted.names):
        text.write(cue.encode())
        go_on()
    return text.getvalue()


def _read(source: bytes | IO[bytes], go_on: Callable[[], None]) -> tuple[_Wanted, WordTable]:
    def take_word(given: dict[str, Any]) -> object:
        """As each object is parsed, so that none is kept."""
        go_on()
        if "word" not in given:
            return given
        timed = _TimedWord.model_validate(given)
        words.add(timed.word, timed.start, timed.end, timed.speaker)
        return words

    words = WordTable()
    try:
        body = (source if isinstance(source, bytes) else source.read()).decode()
        if any(body.count(mark) > most for mark, most in _MOST_MARKS.items()):
            raise _too_many()
        wanted = _Wanted.model_validate(json.loads(body, object_hook=take_word))
        if len(wanted.words) != len(words):
            raise ValueError("Some words stand outside the list.")
    except (ValueError, RecursionError):
        raise Refusal(400, "invalid_value", "Send a `format`, srt or vtt, and timed `words`.") from None
    return wanted, words


def _too_many() -> Refusal:
    limits = f"{MAX_WORDS:,} words of {MAX_CHARACTERS:,} characters, in {MAX_BODY_BYTES >> 20} MB of JSON"
    return Refusal(413, "too_many_words", f"This route takes up to {limits}. Use `tachy transcribe`.")
