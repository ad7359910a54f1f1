"""The page at `/`. Its files and its subtitle route are its own, and no part of the API."""

import asyncio
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field, ValidationError
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import Send

from tachy.api.refusals import Refusal
from tachy.api.service import Service
from tachy.api.uploads import body_chunks
from tachy.text.subtitles import to_srt, to_vtt
from tachy.text.transcript import Transcript, Word, join_words

MAX_WORDS_BYTES = 16 * 2**20
LAST_CUE_SECONDS = 1.0
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_FILES = {
    path.name: (path.read_bytes(), _TYPES[path.suffix])
    for path in Path(__file__).parent.iterdir()
    if path.suffix in _TYPES
}
_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src data:; media-src blob:; frame-ancestors 'none'",
    "cache-control": "no-cache",
}

Seconds = Annotated[float, Field(ge=0, le=1e7)]


class _TimedWord(BaseModel):
    word: Annotated[str, Field(pattern=r"\S", max_length=10_000)]
    start: Seconds
    end: Seconds


class _SubtitleRequest(BaseModel):
    format: Literal["srt", "vtt"]
    words: Annotated[list[_TimedWord], Field(min_length=1, fail_fast=True)]


async def show_file(service: Service, request: Request, send: Send) -> None:
    name = request.path_params.get("name", "index.html")
    if name not in _FILES:
        raise Refusal(404, "not_found", "The page has no such file.")
    content, media_type = _FILES[name]
    await Response(content, 200, _HEADERS, media_type)(request.scope, request.receive, send)


async def write_subtitles(service: Service, request: Request, send: Send) -> None:
    """Subtitles from the words on the page, so that the audio need not be transcribed again."""
    with service.request_slot():
        body = bytearray()
        async for chunk in body_chunks(request, service):
            body += chunk
            if len(body) > MAX_WORDS_BYTES:
                raise Refusal(413, "too_many_words", "There are too many words. Use `tachy transcribe`.")
        text = await asyncio.to_thread(_subtitles, body)
    await PlainTextResponse(text)(request.scope, request.receive, send)


def _subtitles(body: bytearray) -> str:
    try:
        wanted = _SubtitleRequest.model_validate_json(body)
    except ValidationError:
        raise Refusal(400, "invalid_value", "Send a `format`, srt or vtt, and timed `words`.") from None
    words = [Word(word.word, word.start, word.end, 1.0) for word in wanted.words]
    transcript = Transcript(join_words(words), words, words[-1].end + LAST_CUE_SECONDS)
    return to_srt(transcript) if wanted.format == "srt" else to_vtt(transcript)
