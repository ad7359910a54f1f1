"""What every request passes through: an id, the access checks, its refusal if any, and one line of log."""

import logging
import random
import re
import time
import uuid
from dataclasses import dataclass, field
from urllib.parse import quote

from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tachy.api.access import check_key, check_origin
from tachy.api.metrics import Metrics
from tachy.api.refusals import ClientLeft, Refusal, as_refusal
from tachy.api.settings import ServerSettings
from tachy.api.tokens import Grant

log = logging.getLogger("tachy")

OPEN_PATHS = frozenset({"/", "/health", "/metrics", "/openapi.json"})
PAGE_FILES = "/page/"
API_PATHS = frozenset(
    {"/v1/audio/transcriptions", "/v1/listen", "/v1/models", "/v1/realtime"}
    | {"/v1/auth/grant", "/v1/realtime/client_secrets"}
)
MAX_QUERY_FIELDS = 8192
CLIENT_LEFT = 499
MAX_WARNING_HEADERS = 8
_CLIENT_ID = re.compile(rb"[A-Za-z0-9._-]{1,64}")
_chance = random.Random()
_STARTS = frozenset({"http.response.start", "websocket.accept", "websocket.http.response.start"})


@dataclass(slots=True)
class Exchange:
    """What is known of one request or socket."""

    request_id: str
    status: int = 0
    outcome: str = "ok"
    audio_seconds: float = 0.0
    warnings: list[str] = field(default_factory=list)
    grant: Grant | None = None
    """If the client came with a token."""


def exchange_of(connection: HTTPConnection) -> Exchange:
    return connection.scope["tachy.exchange"]


class ExchangeMiddleware:
    def __init__(self, app: ASGIApp, settings: ServerSettings, metrics: Metrics) -> None:
        self._app, self._settings, self._metrics = app, settings, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._app(scope, receive, send)
            return
        began = time.perf_counter()
        headers = {name.lower(): value for name, value in scope["headers"]}
        path = scope["path"].removeprefix(scope.get("root_path", "").rstrip("/"))
        is_open = path in OPEN_PATHS or path.startswith(PAGE_FILES)
        given_id = headers.get(b"x-request-id", b"")
        exchange = Exchange(given_id.decode() if _CLIENT_ID.fullmatch(given_id) else _new_id())
        scope["tachy.exchange"] = exchange

        async def send_with_headers(message: Message) -> None:
            if message["type"] in _STARTS:
                exchange.status = message.get("status", 101)
                message["headers"] = [*message.get("headers", ()), *_headers(exchange, path)]
            await send(message)

        try:
            check_origin(self._settings, headers)
            if not is_open:
                exchange.grant = check_key(self._settings, headers, scope.get("subprotocols") or [])
            if scope["query_string"].count(b"&") >= MAX_QUERY_FIELDS:
                message = f"The query has over {MAX_QUERY_FIELDS:,} fields. Shorten its lists."
                raise Refusal(414, "url_too_long", message)
            await self._app(scope, receive, send_with_headers)
        except ClientLeft:
            exchange.status, exchange.outcome = exchange.status or CLIENT_LEFT, "client_left"
        except Exception as error:
            refusal = as_refusal(error, exchange.request_id)
            exchange.outcome = refusal.code
            if not exchange.status:
                await _refuse(refusal, path, exchange, scope, receive, send_with_headers)
            del refusal  # Its traceback holds this frame, and the upload in the frames below.
        finally:
            if not is_open:
                self._record(scope, path, exchange, time.perf_counter() - began)

    def _record(self, scope: Scope, path: str, exchange: Exchange, seconds: float) -> None:
        # Only known words are logged: a path or a query can hold a key, or phrases to boost.
        route = path if path in API_PATHS else "other"
        method = scope.get("method", "WS")
        self._metrics.count_request(route, exchange.status, seconds, exchange.audio_seconds)
        log.info(
            "request_id=%s method=%s route=%s status=%d outcome=%s audio_s=%.2f took_ms=%.1f warnings=%d",
            *(exchange.request_id, method, route, exchange.status, exchange.outcome),
            *(exchange.audio_seconds, seconds * 1000, len(exchange.warnings)),
        )


def _new_id() -> str:
    """Not `uuid4`, whose system call gives up the GIL. An id is no secret."""
    return str(uuid.UUID(int=_chance.getrandbits(128), version=4))


def _headers(exchange: Exchange, path: str) -> list[tuple[bytes, bytes]]:
    request_id = exchange.request_id.encode()
    headers = [(b"x-request-id", request_id), (b"x-content-type-options", b"nosniff")]
    if path == "/v1/listen":
        headers.append((b"dg-request-id", request_id))
    for warning in exchange.warnings[:MAX_WARNING_HEADERS]:
        headers.append(
            (b"x-tachy-warning", quote(warning.strip()[:250], safe=" `'\"(),:;=/[]").strip().encode())
        )
    return headers


async def _refuse(
    refusal: Refusal, path: str, exchange: Exchange, scope: Scope, receive: Receive, send: Send
) -> None:
    try:
        if scope["type"] == "http" or "websocket.http.response" in (scope.get("extensions") or ()):
            await refusal.response(path, exchange.request_id)(scope, receive, send)
        else:
            exchange.status = 403
            await send({"type": "websocket.close", "code": 1008, "reason": refusal.code})
    except OSError:
        exchange.outcome = "client_left"
