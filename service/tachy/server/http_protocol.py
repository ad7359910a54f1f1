"""uvicorn's fast HTTP protocol, given its bytes one request at a time and within limits.

Left to itself it parses all that arrives: heads of any size, and any number of pipelined requests.
"""

import asyncio
import uuid

from uvicorn.protocols.http.flow_control import HIGH_WATER_LIMIT, FlowControl
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from tachy.api.refusals import Refusal
from tachy.server.connections import Connections
from tachy.server.request_head import head_size, path_in, without_offer
from tachy.server.socket_protocol import SocketProtocol
from tachy.system.allowance import Allowance

SLICE_BYTES = 16 * 2**10
"""A chunked body is parsed in these. As much may lie between its chunks, in extensions and trailers."""
LINGER_BYTES = 2**20
"""Read and dropped after a refused head. Closing on unread bytes would reset the answer away."""
BURST_SECONDS = 0.05
# The prices, in a connection's allowance, of what could keep the event loop from the others.
PIPELINED_REQUEST, CHUNK, DROPPED_CHUNK, BYTE_OF_NO_BODY = 5e-3, 5e-5, 2e-4, 1e-8


class _Flow(FlowControl):
    """Reading stops for the app, as in uvicorn, or for bytes that may not be parsed yet."""

    _held = False

    def hold(self, held: bool) -> None:
        if held != self._held:
            self._held = held
            if held:
                self._transport.pause_reading()
            elif not self.read_paused:
                self._transport.resume_reading()

    def resume_reading(self) -> None:
        if self._held:
            self.read_paused = False
        else:
            super().resume_reading()


class HttpProtocol(HttpToolsProtocol):
    """`cycle` is the request that the app has not yet answered, or else None."""

    server_state: Connections
    flow: _Flow

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.flow = _Flow(transport)
        del self.pipeline  # uvicorn's queue of parsed requests, which an idle connection need not pay for.
        self._unread = bytearray()
        self._searched = 0
        self._is_new = True
        self._in_body = self._resting = False
        self._body_left = 0
        """Of a body whose length was declared."""
        self._since_chunk = 0
        self._query = b""
        self._lingered: int | None = None
        self._allowance = Allowance(BURST_SECONDS)
        self.server_state.admit(self)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._unread.clear()
        self.server_state.forget(self)

    def data_received(self, data: bytes) -> None:
        if len(data) <= self._body_left and self.cycle and not self._unread:
            self._body_left -= len(data)
            super().data_received(data)
        elif self._lingered is None:
            self._unread += data
            self._parse()
        else:
            self._lingered += len(data)
            self.flow.hold(self._lingered > LINGER_BYTES)
            if self._lingered > LINGER_BYTES:
                self.transport.close()

    def pause_writing(self) -> None:
        super().pause_writing()
        self.loop.call_soon(self._parse)

    def resume_writing(self) -> None:
        super().resume_writing()
        self.loop.call_soon(self._parse)

    def turn_away(self, refusal: Refusal) -> None:
        if self.transport.get_write_buffer_size() or self.cycle:
            self.transport.abort()
        else:
            # Where no request has begun, only a new connection is told why. Others close as kept ones do.
            is_due = self._unread.strip() or (self._is_new and refusal.status == 503)
            if is_due and not self._in_body and self._lingered is None:
                self._answer(refusal)
            self.transport.close()
        self._unread.clear()

    def on_headers_complete(self) -> None:
        # Neither the parser of URLs nor that of a socket's handshake takes a long one.
        self.url, _, query = self.url.partition(b"?")
        self._query = query.partition(b"#")[0]
        self._body_left = int(dict(self.headers).get(b"content-length", 0))
        super().on_headers_complete()
        self.scope["query_string"] = self._query
        self.headers = list(self.headers)  # Trailers are added to this one, and are not for the app.
        self._in_body, self._since_chunk = True, 0
        if self.cycle:  # A socket's handshake has none.
            self.server_state.stop_waiting(self)

    def on_body(self, body: bytes) -> None:
        if not self._body_left:
            self._since_chunk = 0
            self._spend(CHUNK if self.cycle else DROPPED_CHUNK)
        if cycle := self.cycle:
            # The app takes the body as bytes, so a piece that is alone need not be copied.
            if not cycle.body:
                cycle.body = body  # type: ignore[assignment]
            elif isinstance(cycle.body, bytes):
                cycle.body = bytearray(cycle.body) + body
            else:
                cycle.body += body
            if len(cycle.body) > HIGH_WATER_LIMIT:
                self.flow.pause_reading()
            cycle.message_event.set()

    def on_message_complete(self) -> None:
        self._in_body = False
        if self.cycle:
            self.cycle.more_body = False
            self.cycle.message_event.set()
        else:
            self.server_state.keep(self)

    def on_response_complete(self) -> None:
        """The rest of a refused body is read and dropped, as most clients send it all before they read."""
        self.cycle = self.scope = None  # type: ignore[assignment]
        self.headers, self.url, self._query = [], b"", b""
        if self.transport.is_closing():
            return
        self.flow.resume_reading()
        if self._in_body:
            self.server_state.await_client(self)
        else:
            self.server_state.keep(self)
        if self._unread:
            self._spend(PIPELINED_REQUEST)
            self._parse()

    def handle_websocket_upgrade(self) -> None:
        self._unread.clear()
        self.server_state.forget(self)
        self.flow.hold(False)
        self.headers = self.scope["headers"]  # type: ignore[assignment]
        super().handle_websocket_upgrade()
        socket = self.transport.get_protocol()
        if isinstance(socket, SocketProtocol):
            socket.set_query(self._query)
        self.parser = None  # type: ignore[assignment]  # Its cycle would keep the head until a collection.

    def _parse(self) -> None:
        unread = self._unread
        try:
            while unread and not (self._is_blocked() or self.transport.is_closing()):
                if not (self._parse_body() if self._in_body else self._parse_head()):
                    break
        except Refusal as refusal:
            self._refuse(refusal)
        if self.transport.is_closing():
            unread.clear()
        elif self.transport.get_protocol() is self:
            self.flow.hold(len(unread) > HIGH_WATER_LIMIT and self._is_blocked())
            has_place = self._in_body and self.cycle
            held = len(unread) + self.flow.write_paused * HIGH_WATER_LIMIT
            self.server_state.hold(self, 0 if has_place else held)

    def _is_blocked(self) -> bool:
        return self._resting or (not self._in_body and (self.cycle is not None or self.flow.write_paused))

    def _parse_head(self) -> bool:
        if not (size := head_size(self._unread, self._searched)):
            self._searched = len(self._unread)
            self.server_state.await_client(self)
            return False
        self._searched, self._is_new = 0, False
        self._spend(size * BYTE_OF_NO_BODY)
        super().data_received(without_offer(self._take(size)))
        return True

    def _parse_body(self) -> bool:
        unread = self._unread
        if self._body_left:
            size = min(self._body_left, len(unread))
            self._body_left -= size
        else:
            # A chunked body ends at an empty line, whose start may have been parsed already.
            blank = unread.find(b"\n\r\n", 0, SLICE_BYTES)
            size = unread.find(b"\n", 0, 2) + 1 or (min(SLICE_BYTES, len(unread)) if blank < 0 else blank + 3)
            self._since_chunk += size
            if self._since_chunk > 2 * SLICE_BYTES:
                raise Refusal(400, "invalid_request", "The body's trailers or chunk extensions are too long.")
        self._spend(CHUNK + (0 if self.cycle else size * BYTE_OF_NO_BODY))
        super().data_received(self._take(size))  # type: ignore[arg-type]  # The parser takes any buffer.
        self.headers.clear()
        return True

    def _take(self, size: int) -> bytearray:
        piece = self._unread[:size]
        del self._unread[:size]
        return piece

    def _spend(self, seconds: float) -> None:
        if self._allowance.spend(seconds) > 0 and not self._resting:
            self._resting = True
            self.loop.call_soon(self._rest)

    def _rest(self) -> None:
        """Until half of the burst has been earned again, so that the timer is not set for every chunk."""
        self.loop.call_later(self._allowance.spend(0) + BURST_SECONDS / 2, self._wake)

    def _wake(self) -> None:
        self._resting = False
        self._parse()

    def _refuse(self, refusal: Refusal) -> None:
        if self._in_body:
            self.server_state.turn_away(self, refusal)
            return
        self.server_state.count_dropped(refusal.code)
        self.server_state.await_client(self)
        self._answer(refusal)
        self._unread.clear()
        self._lingered = 0
        self.transport.write_eof()

    def _answer(self, refusal: Refusal) -> None:
        response = refusal.response(path_in(self._unread), str(uuid.uuid4()))
        response.headers["connection"] = "close"
        lines = [b"%b: %b\r\n" % header for header in response.raw_headers]
        self.transport.write(b"".join([STATUS_LINE[refusal.status], *lines, b"\r\n", response.body]))
