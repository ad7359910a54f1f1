"""The life of one WebSocket, whatever its protocol: the handshake, the idle limit and every way to end."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json
from starlette.requests import HTTPConnection
from starlette.types import Receive, Scope, Send

from tachy.api.live_channel import LiveChannel, OnResult
from tachy.api.middleware import exchange_of
from tachy.api.refusals import ClientLeft, Refusal, as_refusal
from tachy.api.service import Service
from tachy.live.stream import StreamOptions

SLICE_BYTES = 64 * 2**10
"""A large message is decoded in slices, so that other sockets get their turn."""
FAREWELL_SECONDS = 1.0


class Ending(NamedTuple):
    code: int
    reason: str
    outcome: str


NORMAL = Ending(1000, "", "ok")
DRAINED = Ending(1001, "The server is shutting down. Connect again.", "draining")


class Session:
    """A protocol fills in the methods from `prepare` to `error_message`."""

    IDLE: Ending
    BAD_AUDIO_REASON = "invalid_audio"

    def __init__(self, service: Service, scope: Scope, receive: Receive, send: Send) -> None:
        self.service, self.connection = service, HTTPConnection(scope)
        self.exchange = exchange_of(self.connection)
        self.channels: list[LiveChannel] = []
        self._receive, self._send = receive, send
        self._clock = asyncio.get_running_loop().time
        self._ending: Ending | None = None
        self._reader: asyncio.Task[None] | None = None
        self._waiting_since: float | None = None
        self._sending_since: float | None = None

    async def prepare(self) -> str | None:
        """Check the request and open the channels, or refuse. Returns the subprotocol to answer with."""
        raise NotImplementedError

    async def greet(self) -> None:
        pass

    async def on_bytes(self, data: bytes) -> None:
        raise NotImplementedError

    async def on_object(self, message: dict[str, Any] | None) -> None:
        """A text message: None unless it is a JSON object."""
        raise NotImplementedError

    async def flush(self) -> None:
        """No more will be read: send the last words."""
        raise NotImplementedError

    def error_message(self, refusal: Refusal) -> dict[str, Any]:
        raise NotImplementedError

    def release(self) -> None:
        for channel in self.channels:
            channel.close()
        self.channels.clear()

    async def open_channel(self, options: StreamOptions, on_result: OnResult) -> LiveChannel:
        channel = LiveChannel(self.service.recognizer, self._tasks, on_result)
        self.channels.append(channel)
        await channel.open(options)
        return channel

    async def send(self, message: dict[str, Any]) -> None:
        self._sending_since = self._sending_since or self._clock()
        try:
            await self._send({"type": "websocket.send", "text": to_json(message).decode()})
        except (OSError, RuntimeError):  # Which of the two depends on how far the closing has gone.
            raise ClientLeft from None
        self._sending_since = None

    def end(self, ending: Ending) -> None:
        """Read nothing after the message in hand, send the last words and close."""
        self._ending = self._ending or ending
        if self._reader and self._waiting_since is not None:
            self._reader.cancel()

    async def run(self) -> None:
        self.service.require_ready()
        wind_up = partial(self.end, DRAINED)
        self.service.sessions.add(wind_up)
        try:
            ending = await self._ending_of_conversation()
            self.exchange.outcome = ending.outcome
            with suppress(OSError, RuntimeError, TimeoutError):
                async with asyncio.timeout(FAREWELL_SECONDS):
                    await self._send(
                        {"type": "websocket.close", "code": ending.code, "reason": ending.reason}
                    )
        finally:
            self.service.sessions.remove(wind_up)

    async def _ending_of_conversation(self) -> Ending:
        try:
            await self._converse()
        except ExceptionGroup as group:
            error = group.exceptions[0]
        else:
            return self._ending or NORMAL
        finally:
            self._count_audio()
            self.release()
        if isinstance(error, ClientLeft) or not self.exchange.status:
            raise error
        refusal = as_refusal(error, self.exchange.request_id)
        with suppress(ClientLeft, TimeoutError):
            async with asyncio.timeout(FAREWELL_SECONDS):
                await self.send(self.error_message(refusal))
        if refusal.status in (400, 413):
            return Ending(1008, self.BAD_AUDIO_REASON, refusal.code)
        return Ending(1013 if refusal.status == 429 else 1011, refusal.code, refusal.code)

    async def _converse(self) -> None:
        async with asyncio.TaskGroup() as self._tasks:
            await self._receive()
            subprotocol = await self.prepare()
            try:
                await self._send({"type": "websocket.accept", "subprotocol": subprotocol})
            except OSError:
                raise ClientLeft from None
            watch = self._tasks.create_task(self._watch())
            await self.greet()
            self._reader = self._tasks.create_task(self._read())
            await asyncio.wait([self._reader])
            await self.flush()
            watch.cancel()

    async def _read(self) -> None:
        while self._ending is None:
            self._waiting_since = self._clock()
            message = await self._receive()
            self._waiting_since = None
            if message["type"] == "websocket.disconnect":
                raise ClientLeft
            if (text := message.get("text")) is None:
                await self.on_bytes(message["bytes"])
            else:
                await self.on_object(_parse(text))

    async def _watch(self) -> None:
        """One slow timer for the socket, as one for each message would cost more than the message."""
        limit = self.service.settings.idle_seconds
        while True:
            now = self._clock()
            if now - (self._sending_since or now) >= limit:
                raise ClientLeft
            if now - (self._waiting_since or now) >= limit:
                self.end(self.IDLE)
            if self.service.failure is not None:
                raise self.service.failure
            self._count_audio()
            await asyncio.sleep(min(limit / 4, 1.0))

    def _count_audio(self) -> None:
        seconds = sum(channel.fed_seconds for channel in self.channels)
        self.service.metrics.live_audio.inc(seconds - self.exchange.audio_seconds)
        self.exchange.audio_seconds = seconds


def slices(data: bytes) -> Iterator[bytes]:
    return (data[start : start + SLICE_BYTES] for start in range(0, len(data), SLICE_BYTES))


def _parse(text: str) -> dict[str, Any] | None:
    try:
        parsed = from_json(text, allow_inf_nan=False, cache_strings="keys")
    except ValueError:
        return None
    return parsed if isinstance(parsed, dict) else None
