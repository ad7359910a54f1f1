"""uvicorn's WebSocket protocol, given its bytes in slices and at a bounded rate of frames."""

from asyncio import BaseTransport

from uvicorn._types import ASGIReceiveEvent
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import CloseCode, Frame

from tachy.api.json_input import MAX_JSON_CHARACTERS
from tachy.system.allowance import Allowance

MAX_MESSAGE_BYTES = 21 * 2**20
"""OpenAI takes 15 MiB of audio in a message, which base64 makes a third larger."""
SLICE_BYTES = 8 * 2**10
"""As empty frames, this much takes a few milliseconds to parse."""
QUEUE_BYTES, BYTES_A_MESSAGE = 64 * 2**10, 256
"""Reading stops while the app is this far behind. An empty message takes memory too."""
BURST_SECONDS = 0.1
# The prices in a socket's allowance: it is read at up to 10,000 frames or 100 MB a second.
FRAME, BYTE = 1e-4, 1e-8
PING, FRAGMENT = 1e-2, 1e-3


class SocketProtocol(WebSocketsSansIOProtocol):
    """Unlike uvicorn's, it does not stop and restart reading for each message, which costs system calls."""

    def connection_made(self, transport: BaseTransport) -> None:
        super().connection_made(transport)
        self._unread = b""
        self._fragments = bytearray()
        self._queued = 0
        self._resting = self._paused = False
        self._allowance = Allowance(BURST_SECONDS)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        # The parser is in a cycle, which would keep its last message, whole or not, until a collection.
        self.conn.parser.close()
        self.conn.reader.buffer.clear()

    def set_query(self, query: bytes) -> None:
        """Before the app starts. A handshake that failed has no scope."""
        if hasattr(self, "scope"):
            self.scope["query_string"] = query

    def data_received(self, data: bytes) -> None:
        data, start = self._unread + data, 0
        while start < len(data) and not (self._is_blocked() or self.transport.is_closing()):
            piece = data[start : start + SLICE_BYTES]
            start += SLICE_BYTES
            self._price = len(piece) * BYTE
            super().data_received(piece)
            if (rest := self._allowance.spend(self._price)) > 0:
                self._resting = True
                self.loop.call_later(rest + BURST_SECONDS / 10, self._wake)
        self._unread = data[start:]
        if self._paused != self._is_blocked():
            self._paused = not self._paused
            (self.transport.pause_reading if self._paused else self.transport.resume_reading)()

    def handle_events(self) -> None:
        events = self.conn.events
        self._price += len(events) * FRAME
        super().handle_events()
        if events and isinstance(events[-1], Frame):
            events[-1].data = b""  # The parser keeps its last frame until the next has come.

    def handle_cont(self, event: Frame) -> None:
        """A list of fragments would take more memory than their bytes do."""
        self._price += FRAGMENT
        self._fragments += self.frames.pop() if self.frames else b""
        self._fragments += event.data
        if event.fin:
            self.frames, self._fragments = [bytes(self._fragments)], bytearray()
            self.send_receive_event_to_app()

    def handle_ping(self) -> None:
        self._price += PING
        if self.writable.is_set():
            super().handle_ping()
        else:  # Pongs would pile up for a client that does not read.
            self.conn.data_to_send()

    def send_receive_event_to_app(self) -> None:
        data = self.frames.pop()
        if self.close_sent:
            return
        self._queued += len(data) + BYTES_A_MESSAGE
        if self.curr_msg_data_type == "bytes":
            self.queue.put_nowait({"type": "websocket.receive", "bytes": data})
        elif len(data) > MAX_JSON_CHARACTERS and not data.isascii():
            # One wide character would make all of the text take four bytes for each.
            self._fail(CloseCode.MESSAGE_TOO_BIG, "A text message of over 1 MB must be ASCII.")
        else:
            try:
                self.queue.put_nowait({"type": "websocket.receive", "text": data.decode()})
            except UnicodeDecodeError:
                self._fail(CloseCode.INVALID_DATA, "A text message must be UTF-8.")

    async def receive(self) -> ASGIReceiveEvent:
        message = await self.queue.get()
        if self.queue.empty():
            self._queued = 0
            if self._paused:
                self.data_received(b"")
        return message

    async def run_asgi(self) -> None:
        await super().run_asgi()
        self.data_received(b"")  # The client's close frame may lie behind messages that were never taken.

    def _is_blocked(self) -> bool:
        return self._resting or (self._queued > QUEUE_BYTES and not self.close_sent)

    def _wake(self) -> None:
        self._resting = False
        self.data_received(b"")

    def _fail(self, code: CloseCode, reason: str) -> None:
        self.conn.fail(code, reason)
        self.handle_parser_exception()
