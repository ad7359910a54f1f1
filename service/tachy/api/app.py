"""The routes, and the app around them."""

import importlib
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from prometheus_client.exposition import choose_encoder
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket

from tachy.api import page, subtitles, token_routes
from tachy.api.deepgram import prerecorded
from tachy.api.deepgram.live import ListenSession
from tachy.api.middleware import ExchangeMiddleware, exchange_of
from tachy.api.openai import transcriptions
from tachy.api.openai.realtime import RealtimeSession
from tachy.api.page.language import name_language
from tachy.api.refusals import RETRY_SECONDS, Json, Refusal
from tachy.api.service import Service
from tachy.api.session import Session
from tachy.api.settings import ServerSettings
from tachy.api.spec import openapi_spec
from tachy.recognizer import Recognizer
from tachy.version import version

Handler = Callable[[Service, Request, Send], Awaitable[None]]

_EXPOSED_HEADERS = ["x-request-id", "dg-request-id", "x-tachy-warning", "retry-after"]


def create_app(settings: ServerSettings, open_recognizer: Callable[[], Recognizer]) -> Starlette:
    """The app's lifespan opens the recognizer, in the background, and closes it.

    Whatever hosts the app finds its `Service` at `app.state.service`, to watch it and to drain it.
    """

    def open_with_ffmpeg() -> Recognizer:
        importlib.import_module("av")  # Or the first socket that resamples would load it on the event loop.
        return open_recognizer()

    service = Service(settings, open_with_ffmpeg)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        service.start()
        if service.peers.is_replacement:  # Connections wait for it, rather than be refused by it.
            await service.settled.wait()
        try:
            yield
        finally:
            await service.close()

    middleware = [Middleware(ExchangeMiddleware, settings, service.metrics)]
    if settings.allow_origin:
        cors = Middleware(
            CORSMiddleware,
            allow_origins=settings.allow_origin,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            expose_headers=_EXPOSED_HEADERS,
        )
        middleware.insert(0, cors)
    app = Starlette(
        routes=_routes(service),
        middleware=middleware,
        lifespan=lifespan,
        exception_handlers={HTTPException: _no_route},
    )
    app.state.service = service
    return app


def _routes(service: Service) -> list[BaseRoute]:
    def route(method: str, path: str, handler: Handler) -> Route:
        return Route(path, _Endpoint(service, handler), methods=[method], name=path)

    return [
        route("POST", "/v1/audio/transcriptions", transcriptions.transcribe),
        route("POST", "/v1/listen", prerecorded.transcribe),
        WebSocketRoute("/v1/listen", _SocketEndpoint(service, ListenSession), name="listen"),
        WebSocketRoute("/v1/realtime", _SocketEndpoint(service, RealtimeSession), name="realtime"),
        WebSocketRoute("/{path:path}", _no_socket),
        route("POST", "/v1/realtime/client_secrets", token_routes.client_secret),
        route("POST", "/v1/auth/grant", token_routes.grant),
        route("GET", "/v1/models", transcriptions.list_models),
        route("GET", "/v1/models/{model:path}", transcriptions.show_model),
        route("GET", "/health", _health),
        route("GET", "/metrics", _metrics),
        route("GET", "/openapi.json", _spec),
        route("GET", "/", page.show_file),
        route("GET", "/page/{name}", page.show_file),
        route("POST", "/subtitles", subtitles.write_subtitles),
        route("POST", "/language", name_language),
    ]


class _Endpoint:
    """Handlers read their own bodies and send their own answers, holding a slot from first to last."""

    def __init__(self, service: Service, handler: Handler) -> None:
        self._service, self._handler = service, handler

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._handler(self._service, Request(scope, receive), send)


class _SocketEndpoint:
    def __init__(self, service: Service, session_type: type[Session]) -> None:
        self._service, self._session_type = service, session_type

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._session_type(self._service, scope, receive, send).run()


async def _health(service: Service, request: Request, send: Send) -> None:
    status = "starting" if service.status == "ready" and not service.peers.ready else service.status
    if status == "ready":
        response = Json({"status": "ready", "devices": service.recognizer.scheduler.devices})
    else:
        response = Json({"status": status}, 503, {"retry-after": str(RETRY_SECONDS)})
    await response(request.scope, request.receive, send)


async def _metrics(service: Service, request: Request, send: Send) -> None:
    encode, content_type = choose_encoder(request.headers.get("accept", ""))
    metrics = await service.peers.metrics(service.metrics.registry)
    response = Response(encode(metrics), headers={"content-type": content_type})
    await response(request.scope, request.receive, send)


async def _spec(service: Service, request: Request, send: Send) -> None:
    await Json(openapi_spec(version()))(request.scope, request.receive, send)


async def _no_route(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    exchange = exchange_of(request)
    exchange.outcome = "no_route"
    message = f"{error.detail}. This server transcribes at POST /v1/audio/transcriptions and POST /v1/listen."
    response = Refusal(error.status_code, "no_route", message).response(
        request.scope["path"], exchange.request_id
    )
    response.headers.update(error.headers or {})
    return response


async def _no_socket(_: WebSocket) -> None:
    """The router's own answer is a bare 403, which reads as a wrong key or origin."""
    raise Refusal(404, "no_route", "Not Found. This server takes live audio at /v1/listen and /v1/realtime.")
