"""`POST /language`: the language of a dictation's text, which a socket does not report."""

import asyncio

from pydantic import BaseModel, ValidationError
from starlette.requests import Request
from starlette.types import Send

from tachy.api.refusals import Json, Refusal
from tachy.api.service import Service
from tachy.api.uploads import body_chunks
from tachy.text.language_detection import detect_language
from tachy.text.languages import ModelLanguages

MAX_BYTES = 64 * 2**10


class _Sample(BaseModel):
    text: str


async def name_language(service: Service, request: Request, send: Send) -> None:
    with service.request_slot():
        body = bytearray()
        async for chunk in body_chunks(request, service):
            body += chunk
            if len(body) > MAX_BYTES:
                raise Refusal(413, "too_much_text", f"Send at most {MAX_BYTES} bytes of the text.")
        try:
            text = _Sample.model_validate_json(body).text
        except ValidationError:
            raise Refusal(400, "invalid_value", "Send a JSON object with a `text`.") from None
        candidates = ModelLanguages(service.recognizer.checkpoint).codes
        language = await asyncio.to_thread(detect_language, text, candidates) if candidates else None
    await Json({"language": language})(request.scope, request.receive, send)
