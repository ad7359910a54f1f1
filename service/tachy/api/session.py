"""The life of one WebSocket, whatever its protocol: the handshake, the idle limit and every way to end."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from pydantic_core import to_json
from starlette.requests import HTTPConnection
from starlette.types import Receive, Scope, Send

from tachy.api.json_input import MAX_JSON_CHARACTERS, json_object, size_beside_audio
from tachy.api.live_channel import LiveChannel, OnResult
from tachy.api.middleware import exchange_of
from tachy.api.refusals import ClientLeft, Refusal, as_refusal
from tachy.api.service import Service
from tachy.live.stream import StreamOptions
from tachy.system.allowance import Allowance

SLICE_BYTES = 64 * 2**10
"""A large message is decoded in slices, so that other sockets get their turn."""
FAREWELL_SECONDS = 1.0
MESSAGES_A_TURN = 16
BURST_SECONDS = 2.0
# The prices in a session's allowance. Past it, the next message waits, and TCP slows the client.
MESSAGE, JSON_CHARACTER = 1e-4, 1e-6
FLUSH, PHRASE = 0.02, 2e-4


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
        self._allowance = Allowance(BURST_SECONDS)
        self._price = 0.0
        """Of the message in hand."""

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

    async def finalize(self, channel: LiveChannel) -> None:
        self._price += FLUSH
        await channel.finalize()

    async def change(self, channel: LiveChannel, options: StreamOptions) -> None:
        self._price += FLUSH + PHRASE * len(options.request.boost)
        await channel.change(options)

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
            vars(self).clear()  # Its tasks and channels point back here, and the server collects rarely.

    async def _ending_of_conversation(self) -> Ending:
        try:
            await self._converse()
        except ExceptionGroup as group:
            errors = list(group.exceptions)
            group.__traceback__ = group.__context__ = None  # A cycle, which holds the message in hand.
        else:
            return self._ending or NORMAL
        finally:
            self._count_audio()
            self.release()
        del errors[1:]
        if isinstance(errors[0], ClientLeft) or not self.exchange.status:
            raise errors.pop()  # Under a name here, it would be in a cycle too.
        refusal = as_refusal(errors.pop(), self.exchange.request_id)
        with suppress(ClientLeft, TimeoutError):
            async with asyncio.timeout(FAREWELL_SECONDS):
                await self.send(self.error_message(refusal))
        if refusal.code == "draining":
            return DRAINED
        if refusal.status in (400, 413):
            return Ending(1008, self.BAD_AUDIO_REASON, refusal.code)
        may_pass = refusal.status == 429 or refusal.code == "out_of_resources"
        return Ending(1013 if may_pass else 1011, refusal.code, refusal.code)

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
        taken = 0
        while self._ending is None:
            await self._take_message()
            taken += 1
            if (rest := self._allowance.spend(self._price)) > 0:
                await asyncio.sleep(rest + 0.005)
            elif not taken % MESSAGES_A_TURN:
                await asyncio.sleep(0)  # Messages that have queued up come without a wait.

    async def _take_message(self) -> None:
        self._waiting_since = self._clock()
        message = await self._receive()
        self._waiting_since = None
        if message["type"] == "websocket.disconnect":
            raise ClientLeft
        self._price = MESSAGE * len(self.channels)
        if (text := message.pop("text", None)) is None:
            await self.on_bytes(message["bytes"])
            return
        size = size_beside_audio(text)
        self._price += min(size, MAX_JSON_CHARACTERS) * JSON_CHARACTER
        try:
            parsed = json_object(text, size)
        except Refusal as refusal:
            await self.send(self.error_message(refusal))
            return
        del text  # It may be large, and its audio may take minutes to be heard.
        await self.on_object(parsed)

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
            self.service.require_going_on()
            self._count_audio()
            await asyncio.sleep(min(limit / 4, 1.0))

    def _count_audio(self) -> None:
        seconds = sum(channel.fed_seconds for channel in self.channels)
        self.service.metrics.live_audio.inc(seconds - self.exchange.audio_seconds)
        self.exchange.audio_seconds = seconds


def slices(data: bytes) -> Iterator[bytes]:
    return (data[start : start + SLICE_BYTES] for start in range(0, len(data), SLICE_BYTES))
