"""The page at `/`. Its files are its own, and no part of the API."""

from pathlib import Path

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Send

from tachy.api.refusals import Refusal
from tachy.api.service import Service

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


async def show_file(service: Service, request: Request, send: Send) -> None:
    name = request.path_params.get("name", "index.html")
    if name not in _FILES:
        raise Refusal(404, "not_found", "The page has no such file.")
    content, media_type = _FILES[name]
    await Response(content, 200, _HEADERS, media_type)(request.scope, request.receive, send)
