"""The soak's kinds of request, and what each answer should be."""

import asyncio
import json
import socket
import struct
from collections import Counter
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import aiohttp

import server_rig as rig

MIX = {
    "json": 40, "text": 8, "verbose_json": 8, "stream": 8, "deepgram": 16, "socket": 2,
    "bad file": 6, "bad form": 2, "too large": 2, "drop uploading": 3, "drop waiting": 4, "drop socket": 1,
}  # fmt: skip
EXPECTED_REFUSALS = {"bad file": 400, "bad form": 400, "too large": 413}
LIVE = "/v1/listen?encoding=linear16&sample_rate=16000&punctuate=true"


class Answer(NamedTuple):
    status: int
    text: str = ""
    """The transcript, or the reason for a refusal."""
    retry_after: bool = False


class Client:
    def __init__(self, url: str, clips: list[rig.Recording], live: list[bytes]) -> None:
        self.url, self.clips, self.live = url, clips, live
        self.session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))

    async def send(self, kind: str, index: int) -> Answer | None:
        audio = self.clips[index].data
        if "socket" in kind:
            return await self._socket(self.live[index % len(self.live)], drop=kind != "socket")
        if kind.startswith("drop") or kind == "too large":
            return await self._by_hand(kind, audio)
        if kind == "deepgram":
            return await self._post("/v1/listen?punctuate=true", audio, {})
        fields = {"stream": "true"} if kind == "stream" else {"response_format": kind}
        if kind == "bad file":
            audio, fields = (b"", b"not audio " * 999, b"fLaC" + bytes(9999))[index % 3], {}
        body = rig.form(audio, **fields) if kind != "bad form" else rig.form(audio)[:-99]
        return await self._post(rig.TRANSCRIPTIONS, body, rig.FORM_HEADERS)

    async def _post(self, path: str, body: bytes, headers: dict[str, str]) -> Answer:
        async with self.session.post(self.url + path, data=body, headers=headers) as reply:
            text = await reply.text()
        if reply.content_type == "text/event-stream":
            events = [json.loads(line[6:]) for line in text.splitlines() if line.startswith("data: {")]
            text = "".join(event.get("delta", "") for event in events)
        elif reply.content_type == "application/json":
            match json.loads(text):
                case {"results": {"channels": [{"alternatives": [{"transcript": text}]}]}} | {"text": text}:
                    pass
                case {"error": {"message": text}} | {"err_msg": text}:
                    pass
                case _:
                    text = ""
        return Answer(reply.status, text, "retry-after" in reply.headers)

    async def _by_hand(self, kind: str, audio: bytes) -> Answer | None:
        address = urlsplit(self.url)
        reader, writer = await asyncio.open_connection(address.hostname, address.port)
        length = 10**12 if kind == "too large" else len(audio)
        writer.write(f"POST /v1/listen HTTP/1.1\r\nHost: soak\r\nContent-Length: {length}\r\n\r\n".encode())
        try:
            if kind == "too large":
                head, _, body = (await reader.readuntil(b"}")).partition(b"\r\n\r\n")
                return Answer(int(head.split()[1]), json.loads(body)["err_msg"], b"retry-after" in head)
            writer.write(audio if kind == "drop waiting" else audio[: len(audio) // 2])
            await writer.drain()
            await asyncio.sleep(0.02)
            return None
        finally:
            _reset(writer.get_extra_info("socket"))
            writer.transport.abort()

    async def _socket(self, audio: bytes, drop: bool) -> Answer | None:
        try:
            connection = await self.session.ws_connect(self.url + LIVE, compress=0)
        except aiohttp.WSServerHandshakeError as error:
            return Answer(error.status, "refused at the handshake", "retry-after" in (error.headers or ()))
        async with connection:
            await connection.send_bytes(audio)
            if drop:
                connection._response.close()  # With no closing handshake.
                return None
            await connection.send_str('{"type": "CloseStream"}')
            messages = [json.loads(message.data) async for message in connection]
        texts = [one["channel"]["alternatives"][0]["transcript"] for one in messages if "channel" in one]
        return Answer(200 if connection.close_code == 1000 else 0, " ".join(filter(None, texts)))


def _reset(connection: socket.socket) -> None:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


@lru_cache(1024)
def _trigrams(text: str) -> frozenset[str]:
    return frozenset(text[start : start + 3] for start in range(len(text)))


def _likeness(one: str, other: str) -> float:
    return len(_trigrams(one) & _trigrams(other)) / (len(_trigrams(one) | _trigrams(other)) or 1)


def _verdict(kind: str, answer: Answer | None, own: str, texts: list[str]) -> str:
    """Verdicts in capitals fail the run."""
    if answer is None:
        return "dropped"
    if answer.status == 429 and answer.text and answer.retry_after:
        return "refused as busy"
    if kind in EXPECTED_REFUSALS:
        clear = answer.status == EXPECTED_REFUSALS[kind] and answer.text
        return "refused as bad" if clear else f"UNEXPECTED {answer.status} for {kind}"
    if answer.status != 200:
        return f"UNEXPECTED {answer.status} for {kind}"
    if answer.text == own:
        return "own text"
    # In fp16, the batch's shape can tip a near tie between two tokens.
    nearest = max(texts, key=lambda text: _likeness(text, answer.text))
    return "nearest to own text" if nearest == own and answer.text else "WRONG TEXT"


class Tally:
    """Answers, judged against the texts that each clip gave when it was sent alone."""

    def __init__(self, texts: dict[str, list[str]]) -> None:
        self.verdicts: Counter[str] = Counter()
        self._texts = texts
        self._wrong: Counter[tuple[str, str, bool]] = Counter()

    async def send(self, client: Client, kind: str, index: int) -> str:
        known = self._texts["socket" if "socket" in kind else "json"]
        own = known[index % len(known)]
        try:
            answer = await client.send(kind, index)
            name = _verdict(kind, answer, own, known)
        except (aiohttp.ClientError, OSError, EOFError) as error:
            name = f"NO ANSWER for {kind}: {type(error).__name__}"
        self.verdicts[name] += 1
        if name == "WRONG TEXT":
            self._wrong[own, answer.text, answer.text in known] += 1
        return name

    def __add__(self, other: "Tally") -> "Tally":
        both = Tally(self._texts)
        both.verdicts, both._wrong = self.verdicts + other.verdicts, self._wrong + other._wrong
        return both

    def report(self) -> dict[str, Any]:
        return {
            "requests": self.verdicts.total(),
            "verdicts": self.verdicts,
            "faults": sorted(name for name in self.verdicts if name[0].isupper()),
            "wrong_texts": [
                {"own": own, "got": got, "is_another_clips": swapped, "times": times}
                for (own, got, swapped), times in self._wrong.most_common(10)
            ],
        }
