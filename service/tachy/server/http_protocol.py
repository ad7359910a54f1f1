"""uvicorn's fast HTTP protocol, made to free reset connections and to read requests that offer HTTP/2.

Java's client and `curl --http2` send `Upgrade: h2c`. The parser takes whatever follows such a request's head
for the new protocol, so the body would be lost. The request is parsed again without the offer.
"""

import asyncio
from contextlib import suppress

from httptools import HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class _Parser(HttpRequestParser):
    again = b""
    """A head without its offer, and then the bytes that came after it."""

    def feed_data(self, data: bytes) -> None:  # type: ignore[override]
        try:
            super().feed_data(data)
        except HttpParserUpgrade as stop:
            if not self.again:
                raise
            self.again += data[stop.args[0] :]


class HttpProtocol(HttpToolsProtocol):
    parser: _Parser

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._begin_parsing()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        # After a reset uvicorn leaves this timer running, and it holds the connection and its unread body.
        self._unset_keepalive_if_required()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        while again := self.parser.again:
            self._begin_parsing()
            super().data_received(again)

    def on_headers_complete(self) -> None:
        parser = self.parser
        if (
            not parser.should_upgrade()
            or dict(self.headers).get(b"upgrade", b"websocket").lower() == b"websocket"
        ):
            super().on_headers_complete()
            return
        start = b"%b %b HTTP/%b" % (parser.get_method(), self.url, parser.get_http_version().encode())
        lines = [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
        parser.again = b"\r\n".join([start, *lines, b"", b""])

    def on_message_complete(self) -> None:
        if not self.parser.again:
            super().on_message_complete()

    def _begin_parsing(self) -> None:
        self.parser = _Parser(self)
        with suppress(AttributeError):  # Before httptools 0.6.3 it was always so.
            self.parser.set_dangerous_leniencies(lenient_data_after_close=True)
