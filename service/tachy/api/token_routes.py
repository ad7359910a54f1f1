"""`POST /v1/realtime/client_secrets` and `POST /v1/auth/grant`: a token in exchange for the key."""

import time
from typing import Any

from starlette.requests import Request
from starlette.types import Send

from tachy.api.json_input import json_object
from tachy.api.middleware import exchange_of
from tachy.api.openai.session_config import SessionConfig
from tachy.api.refusals import Json, Refusal, invalid
from tachy.api.service import Service
from tachy.api.tokens import MAX_TOKEN_BYTES, Grant, signed
from tachy.api.uploads import body_chunks

MAX_BODY_BYTES = 16 * MAX_TOKEN_BYTES
_NOT_STORED = {"cache-control": "no-store"}


async def client_secret(service: Service, request: Request, send: Send) -> None:
    asked, exchange = await _asked(service, request), exchange_of(request)
    expiry = asked.get("expires_after") or {}
    if not isinstance(expiry, dict) or expiry.get("anchor") not in (None, "created_at"):
        raise invalid("expires_after", "`expires_after` takes `seconds`, and the `anchor` created_at.")
    seconds = _seconds("expires_after.seconds", expiry.get("seconds"), 600, low=10, high=7200)
    grant = Grant(int(time.time() + seconds), asked.get("session"))
    config = SessionConfig().updated(grant.session or {}, exchange.warnings)
    config.stream_options(exchange.warnings)  # Refused now, and not when the browser connects.
    if len(token := signed(grant, service.settings.key)) > MAX_TOKEN_BYTES:
        raise _too_large()
    session = config.described(f"sess_{exchange.request_id.replace('-', '')[:20]}")
    body = {"value": token, "expires_at": grant.expires_at, "session": session}
    await Json(body, headers=_NOT_STORED)(request.scope, request.receive, send)


async def grant(service: Service, request: Request, send: Send) -> None:
    asked = await _asked(service, request)
    seconds = _seconds("ttl_seconds", asked.get("ttl_seconds"), 30, low=1, high=3600)
    body = {"access_token": signed(Grant(time.time() + seconds), service.settings.key), "expires_in": seconds}
    await Json(body, headers=_NOT_STORED)(request.scope, request.receive, send)


async def _asked(service: Service, request: Request) -> dict[str, Any]:
    if exchange_of(request).grant:
        raise Refusal(403, "token_not_allowed", "A token cannot be exchanged for another. Send the API key.")
    body = bytearray()
    async for chunk in body_chunks(request, service):
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise _too_large()
    asked = json_object(body.decode(errors="replace").strip() or "{}", len(body))
    if asked is None:
        raise Refusal(400, "invalid_json", "Send a JSON object, or no body.")
    return asked


def _seconds(name: str, given: object, default: int, low: int, high: int) -> float:
    if given is None:
        return default
    if isinstance(given, bool) or not isinstance(given, int | float) or not low <= given <= high:
        raise invalid(name, f"`{name}` is {given!r:.40}. Use a number from {low} to {high}.")
    return given


def _too_large() -> Refusal:
    message = (
        f"A token carries its session's settings, and may take {MAX_TOKEN_BYTES:,} characters. "
        "Send a long list of phrases in `session.update` instead."
    )
    return Refusal(413, "session_too_large", message, "session")
