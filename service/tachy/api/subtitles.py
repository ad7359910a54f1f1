"""`POST /subtitles`: subtitles from the words on the page, so that the audio need not be heard again."""

import asyncio
import json
from collections.abc import Callable
from contextlib import closing, nullcontext
from typing import IO, Annotated, Any, Literal

from pydantic import BaseModel, Field, InstanceOf
from starlette.requests import Request
from starlette.types import Send

from tachy.api.refusals import ClientLeft, Refusal
from tachy.api.service import Service
from tachy.api.uploads import Upload, body_chunks
from tachy.text.subtitles import subtitles
from tachy.text.transcript import Transcript, Word, join_words

MAX_WORDS = 100_000
"""About ten hours of speech."""
MAX_CHARACTERS = 20 * MAX_WORDS
MAX_BODY_BYTES = 12 * 2**20
LARGE_BODY_BYTES = 128 * 2**10
"""Larger requests are worked on one at a time."""
LAST_CUE_SECONDS = 1.0
_MOST_MARKS = {b"{": 2 * MAX_WORDS, b"[": 2 * MAX_WORDS, b",": 8 * MAX_WORDS}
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
    words: Annotated[list[InstanceOf[Word]], Field(min_length=1, fail_fast=True)]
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

        def go_on() -> None:
            service.require_going_on()
            if departure.done():
                raise ClientLeft

        try:
            async with service.large_work if upload.size > LARGE_BODY_BYTES else nullcontext():
                go_on()
                text = await asyncio.to_thread(_subtitles, await upload.source(), go_on)
        finally:
            departure.cancel()
        headers = [(b"content-type", b"text/plain; charset=utf-8"), (b"content-length", b"%d" % len(text))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": text, "more_body": True})
        # This waits for a slow reader, so that its answer counts as a request under way.
        await send({"type": "http.response.body", "body": b""})


def _subtitles(source: bytes | IO[bytes], go_on: Callable[[], None]) -> bytes:
    wanted = _read(source if isinstance(source, bytes) else source.read(), go_on)
    words = wanted.words
    if len(words) > MAX_WORDS or len(text := join_words(words)) > MAX_CHARACTERS:
        raise _too_many()
    transcript = Transcript(text, words, words[-1].end + LAST_CUE_SECONDS)
    return subtitles(transcript, wanted.format, wanted.names, go_on).encode()


def _read(body: bytes, go_on: Callable[[], None]) -> _Wanted:
    def as_word(given: dict[str, Any]) -> object:
        """As each object is parsed, so that only its `Word` is kept."""
        go_on()
        if "word" not in given:
            return given
        timed = _TimedWord.model_validate(given)
        return Word(timed.word, timed.start, timed.end, 1.0, speaker=timed.speaker)

    if any(body.count(mark) > most for mark, most in _MOST_MARKS.items()):
        raise _too_many()
    try:
        return _Wanted.model_validate(json.loads(body, object_hook=as_word))
    except (ValueError, RecursionError):
        raise Refusal(400, "invalid_value", "Send a `format`, srt or vtt, and timed `words`.") from None


def _too_many() -> Refusal:
    limits = f"{MAX_WORDS:,} words of {MAX_CHARACTERS:,} characters, in {MAX_BODY_BYTES >> 20} MB of JSON"
    return Refusal(413, "too_many_words", f"This route takes up to {limits}. Use `tachy transcribe`.")
