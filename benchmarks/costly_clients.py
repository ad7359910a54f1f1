"""Clients that would cost a server without limits its memory or its time. Each goes once through its act."""

import asyncio
import base64
import json
import struct
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import cache
from itertools import repeat
from typing import NamedTuple

LISTEN = "/v1/listen?encoding=linear16&sample_rate=16000"
REALTIME = "/v1/realtime"
CONTINUATION, TEXT, BINARY, PING = 0, 1, 2, 9
HEALTH = b"GET /health HTTP/1.1\r\nHost: test\r\n\r\n"
MB = 2**20


class Target(NamedTuple):
    port: int
    """On 127.0.0.1."""
    key: str


Client = Callable[[Target], Awaitable[None]]


class Link(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def send(self, data: bytes, times: int = 1) -> None:
        for piece in repeat(data, times):
            self.writer.write(piece)
            await self.writer.drain()
            await asyncio.sleep(0)

    async def read_to_end(self) -> None:
        while await self.reader.read(MB):
            pass


@asynccontextmanager
async def connection(target: Target, first: bytes = b"") -> AsyncIterator[Link]:
    link = Link(*await asyncio.open_connection("127.0.0.1", target.port))
    try:
        link.writer.write(first)
        yield link
    finally:
        link.writer.transport.abort()


def head(method: str, path: str, key: str, *headers: str) -> bytes:
    lines = [f"{method} {path} HTTP/1.1", "Host: test", f"Authorization: Bearer {key}", *headers, "", ""]
    return "\r\n".join(lines).encode()


@asynccontextmanager
async def socket(target: Target, path: str, reads: bool = True) -> AsyncIterator[Link]:
    nonce = base64.b64encode(bytes(16)).decode()
    offer = "Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13"
    async with connection(
        target, head("GET", path, target.key, *offer, f"Sec-WebSocket-Key: {nonce}")
    ) as link:
        if b" 101 " not in await link.reader.readuntil(b"\r\n\r\n"):
            raise ConnectionRefusedError
        reading = asyncio.create_task(link.read_to_end() if reads else asyncio.sleep(0))
        reading.add_done_callback(lambda task: task.cancelled() or task.exception())
        try:
            yield link
        finally:
            reading.cancel()


def frame(opcode: int, payload: bytes = b"", last: bool = True) -> bytes:
    """Masked with zeros."""
    size = len(payload)
    if size < 126:
        length = struct.pack("!B", 128 | size)
    else:
        length = struct.pack("!BH", 254, size) if size < 2**16 else struct.pack("!BQ", 255, size)
    return bytes([128 * last | opcode]) + length + bytes(4) + payload


async def _crowd(target: Target, count: int, first: bytes) -> None:
    async with AsyncExitStack() as links:
        for _ in range(count):
            link = await links.enter_async_context(connection(target, first))
        await link.read_to_end()


async def pipelines_and_never_reads(target: Target) -> None:
    async with connection(target) as link:
        await link.send(HEALTH * (MB // len(HEALTH)), 16)
        await asyncio.Event().wait()


async def sends_endless_headers(target: Target) -> None:
    async with connection(target, HEALTH[:-2]) as link:
        await link.send(b"X-Filler: " + b"x" * MB + b"\r\n", 400)


async def opens_connections_and_never_finishes_a_head(target: Target) -> None:
    await _crowd(target, 5000, HEALTH[:-2])


async def leaves_long_heads_unfinished(target: Target) -> None:
    await _crowd(target, 300, b"GET /?" + b"x" * 500_000)


async def opens_sockets_with_long_urls_and_no_key(target: Target) -> None:
    for _ in range(200):
        with suppress(ConnectionRefusedError):
            async with socket(target._replace(key="wrong"), f"{LISTEN}&tag={'x' * 500_000}"):
                pass


async def sends_one_byte_chunks_without_the_key(target: Target) -> None:
    async with connection(target, head("POST", "/v1/listen", "wrong", "Transfer-Encoding: chunked")) as link:
        await link.send(b"1\r\nx\r\n" * 100_000, 100)


async def sends_endless_trailers(target: Target) -> None:
    async with connection(target, head("POST", "/v1/listen", "wrong", "Transfer-Encoding: chunked")) as link:
        await link.send(b"0\r\n")
        await link.send(b"a: b\r\n" * 100_000, 100)


async def uploads_a_byte_a_second(target: Target) -> None:
    async with connection(target, head("POST", "/v1/listen", target.key, "Content-Length: 1000")) as link:
        while not link.reader.at_eof():
            await link.send(b"x")
            await asyncio.sleep(1)


async def sends_a_form_of_near_boundaries(target: Target) -> None:
    body = b'--b\r\nContent-Disposition: form-data; name="file"\r\n\r\n' + b"\r\n--b\rx" * MB
    headers = "Content-Type: multipart/form-data; boundary=b", f"Content-Length: {len(body)}"
    async with connection(target, head("POST", "/v1/audio/transcriptions", target.key, *headers)) as link:
        await link.send(body)
        await link.reader.read(1)


@cache
def _words(count: int) -> bytes:
    words = [{"word": "word", "start": number / 4, "end": number / 4 + 0.25} for number in range(count)]
    return json.dumps({"format": "srt", "words": words}).encode()


async def asks_for_subtitles_and_leaves(target: Target) -> None:
    body = _words(100_000)
    async with connection(
        target, head("POST", "/subtitles", target.key, f"Content-Length: {len(body)}")
    ) as link:
        await link.send(body)
        await asyncio.sleep(3)


async def sends_20_mb_of_empty_objects(target: Target) -> None:
    async with socket(target, REALTIME) as link:
        await link.send(frame(TEXT, b"[" + b"{}," * (20_000_000 // 3) + b"{}]"))
        await asyncio.sleep(3)


async def sends_empty_continuation_frames(target: Target) -> None:
    async with socket(target, LISTEN) as link:
        await link.send(frame(BINARY, last=False))
        await link.send(frame(CONTINUATION, last=False) * 100_000, 100)


async def pings_and_never_reads(target: Target) -> None:
    async with socket(target, LISTEN, reads=False) as link:
        await link.send(frame(PING, bytes(125)) * 10_000, 200)


async def finalizes_after_every_sample(target: Target) -> None:
    async with socket(target, LISTEN) as link:
        await link.send((frame(BINARY, b"\0\1") + frame(TEXT, b'{"type":"Finalize"}')) * 20_000, 100)


async def commits_nothing_again_and_again(target: Target) -> None:
    async with socket(target, REALTIME) as link:
        await link.send(frame(TEXT, b'{"type":"input_audio_buffer.commit"}') * 20_000, 100)


CLIENTS: list[Client] = [
    pipelines_and_never_reads,
    sends_endless_headers,
    opens_connections_and_never_finishes_a_head,
    leaves_long_heads_unfinished,
    opens_sockets_with_long_urls_and_no_key,
    sends_one_byte_chunks_without_the_key,
    sends_endless_trailers,
    *[uploads_a_byte_a_second] * 4,
    sends_a_form_of_near_boundaries,
    asks_for_subtitles_and_leaves,
    sends_20_mb_of_empty_objects,
    sends_empty_continuation_frames,
    pings_and_never_reads,
    finalizes_after_every_sample,
    commits_nothing_again_and_again,
]
