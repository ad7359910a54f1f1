"""What the app needs behind Serve's proxy."""

import asyncio

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tachy.api.refusals import Refusal

MESSAGE_OVERHEAD_BYTES = 256
"""Empty messages take memory too."""


class Proxied:
    def __init__(self, app: ASGIApp, max_bytes: int) -> None:
        self._app, self._max_bytes = app, max_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_without_id(message: Message) -> None:
            """The proxy gave the request its id, and will add it to the answer."""
            if message["type"] == "http.response.start":
                message["headers"] = [
                    pair for pair in message.get("headers", ()) if pair[0] != b"x-request-id"
                ]
            await send(message)

        if scope["type"] != "websocket":
            await self._app(scope, receive, send_without_id)
            return
        inbox = _Inbox(self._max_bytes)
        filling = asyncio.create_task(inbox.fill(receive))
        try:
            await self._app(scope, inbox.receive, send)
        finally:
            filling.cancel()


class _Inbox:
    """Limits a socket's unread messages. The proxy reads as fast as it can, so TCP slows no client."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._bytes = 0
        self._messages: asyncio.Queue[Message | Exception] = asyncio.Queue()
        self._overflow: Refusal | None = None

    async def fill(self, receive: Receive) -> None:
        try:
            while True:
                message = await receive()
                self._bytes += _size(message)
                if self._bytes > self._max_bytes and not self._overflow:
                    self._overflow = Refusal(
                        413,
                        "too_far_ahead",
                        f"The stream is more than {self._max_bytes / 2**20:g} MB ahead of the model "
                        "(--max-upload-mb). Send audio at its own pace, or upload it as a file.",
                    )
                    self._messages.put_nowait(self._overflow)
                if not self._overflow:
                    self._messages.put_nowait(message)
                if message["type"] == "websocket.disconnect":
                    return
        except Exception as error:
            self._messages.put_nowait(error)

    async def receive(self) -> Message:
        message = await self._messages.get()
        if isinstance(message, Exception):
            raise message
        if self._overflow and message["type"] != "websocket.connect":
            raise self._overflow
        self._bytes -= _size(message)
        return message


def _size(message: Message) -> int:
    return MESSAGE_OVERHEAD_BYTES + len(message.get("bytes") or message.get("text") or "")
