"""Mixed requests at ten times a server's capacity, with bad files and dropped connections among them.

    python benchmarks/soak.py MANIFEST --model MODEL --device cuda --max-requests 3

It learns each clip's text from a request sent alone, measures the capacity, and sends rounds at a fixed
rate whatever the answers. It passes, with exit status 0, if every accepted request got its own text, every
other a clear refusal, nothing stays open, the rate was reached, and the memory of all the server's
processes together is flat after the warm-up rounds.

Clients on the same machine cannot send ten times what a large GPU takes. A small --max-requests brings the
server's capacity within their reach. To soak full batches instead, leave it large and lower --overload.
Run large seeded weights with --precision fp32: rounding to fp16 can rewrite their whole text.
"""

import asyncio
import json
import math
import random
import socket
import struct
import subprocess
import sys
import time
from collections import Counter
from functools import cache
from itertools import pairwise
from statistics import median
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import aiohttp

import server_rig as rig
from server_http import closed_loop

CLIPS, LIVE_CLIPS, LIVE_SECONDS = 40, 4, 2
ROUNDS, WARM_UP_ROUNDS = 5, 2
MOST_GROWTH_MB = 32
"""From the median of the first three readings to that of the last three. Single readings wander by 20.

Each process wanders by itself, so for several this grows with the root of their number."""
MOST_STEADY_GROWTH_MB = 3
"""Growth by more than this in every round is a leak, however small the sum."""
HEADROOM = 1.1
"""The rate aimed at, over the rate to reach: a round's last request may start a little late."""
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


@cache
def _trigrams(text: str) -> frozenset[str]:
    return frozenset(text[start : start + 3] for start in range(len(text)))


def _likeness(one: str, other: str) -> float:
    return len(_trigrams(one) & _trigrams(other)) / (len(_trigrams(one) | _trigrams(other)) or 1)


def verdict(kind: str, answer: Answer | None, own: str, texts: list[str]) -> str:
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


def main() -> None:
    parser = rig.argument_parser(__doc__, limit_seconds=150)
    parser.add_argument("--requests", type=int, default=10_000, help="after the warm-up")
    parser.add_argument("--overload", type=float, default=10, help="times the capacity")
    parser.add_argument("--max-requests", type=int, default=128, help="with --url, it must be the server's")
    options, serve_arguments = parser.parse_known_args()
    everything = rig.recordings(options.manifest)
    clips = random.Random(0).sample(everything, min(CLIPS, len(everything)))
    live = [rig.speech([clip], LIVE_SECONDS).tobytes() for clip in clips[:LIVE_CLIPS]]

    async def learn(_: int) -> dict[str, list[str]]:
        client = Client(url, clips, live)
        async with client.session:
            counts = {"json": len(clips), "socket": len(live)}
            return {kind: [(await client.send(kind, n)).text for n in range(counts[kind])] for kind in counts}

    def run_round(number: int) -> tuple[Counter[str], float]:
        count, begin = options.requests // ROUNDS, time.monotonic() + 0.3

        async def send_share(share: int) -> list[tuple[str, int, Answer | str | None, float]]:
            client, chance = Client(url, clips, live), random.Random(f"{number} {share}")

            async def one(place: int, kind: str, index: int) -> tuple[str, int, Answer | str | None, float]:
                await rig.sleep_until(begin + place / rate)
                started = time.monotonic()
                try:
                    return kind, index, await client.send(kind, index), started
                except (aiohttp.ClientError, OSError, EOFError) as error:
                    return kind, index, f"NO ANSWER for {kind}: {type(error).__name__}", started

            places = range(share, count, options.clients)
            kinds = chance.choices(list(MIX), list(MIX.values()), k=len(places))
            async with client.session:
                return await asyncio.gather(
                    *map(one, places, kinds, chance.choices(range(len(clips)), k=count))
                )

        results = [result for share in rig.in_processes(options.clients, send_share) for result in share]
        verdicts: Counter[str] = Counter()
        for kind, index, answer, _ in results:
            known = texts["socket" if "socket" in kind else "json"]
            own = known[index % len(known)]
            name = answer if isinstance(answer, str) else verdict(kind, answer, own, known)
            verdicts[name] += 1
            if name == "WRONG TEXT":
                wrong_texts[own, answer.text, answer.text in known] += 1
        return verdicts, count / (max(started for *_, started in results) - begin)

    with rig.server(options, ["--max-requests", str(options.max_requests), *serve_arguments]) as url:
        (texts,) = rig.in_processes(1, learn)
        if len(set(texts["json"])) < len(clips):
            sys.exit("Some clips give the same text, so an answer sent to the wrong client would not show.")
        forms = [rig.Recording(rig.form(clip.data), clip.seconds) for clip in clips]
        connections = min(96, 2 * options.max_requests)
        load = closed_loop(url, forms, connections, options.clients, seconds=2, warm_up=1)
        capacity = load["requests_a_second"]
        rate = capacity * options.overload * HEADROOM
        rounds, figures, wrong_texts = [], [], Counter()
        for number in range(WARM_UP_ROUNDS + ROUNDS):
            rounds.append(run_round(number))
            time.sleep(0.3)
            figures.append(rig.metrics(url))
            figures[-1]["card_bytes"] = _card_bytes() if "cuda" in rig.get(f"{url}/health") else 0
        report = rig.description(url, options) | _summary(rounds, figures, capacity, options.overload)
    report["wrong_texts"] = [
        {"own": own, "got": got, "is_another_clips": swapped, "times": times}
        for (own, got, swapped), times in wrong_texts.most_common(10)
    ]
    print(json.dumps(report))
    sys.exit(0 if report["passed"] else 1)


def _card_bytes() -> int:
    """From the driver: the server's own gauge is what it took at start-up, and could not show a leak."""
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return sum(map(int, subprocess.check_output(query).split())) << 20


def _growth(series: list[int]) -> float:
    return median(series[3:]) - median(series[:3])


def _summary(
    rounds: list[tuple[Counter[str], float]],
    figures: list[dict[str, float]],
    capacity: float,
    overload: float,
) -> dict[str, Any]:
    verdicts = sum((verdicts for verdicts, _ in rounds[WARM_UP_ROUNDS:]), Counter())
    faults = {name for verdicts, _ in rounds for name in verdicts if name[0].isupper()}
    memory, gpu_memory = (
        [round(figure[name] / 2**20) for figure in figures[WARM_UP_ROUNDS - 1 :]]
        for name in ("process_resident_memory_bytes", "card_bytes")
    )
    still_open = figures[-1]["tachy_open_requests"] + figures[-1]["tachy_open_streams"]
    allowed = MOST_GROWTH_MB * math.sqrt(len(rig.cpu_seconds(figures[-1])))
    creeps = all(after - before > MOST_STEADY_GROWTH_MB for before, after in pairwise(memory))
    flat = _growth(memory) <= allowed and not creeps and _growth(gpu_memory) <= MOST_GROWTH_MB
    seconds = sum(verdicts.total() / rate for verdicts, rate in rounds[WARM_UP_ROUNDS:])
    times_capacity = verdicts.total() / seconds / capacity
    return {
        "passed": not faults
        and flat
        and not still_open
        and verdicts["own text"] > 0
        and times_capacity >= overload,
        "requests": verdicts.total(),
        "capacity_a_second": capacity,
        "times_capacity_sent": round(times_capacity, 1),
        "offered_a_second": round(verdicts.total() / seconds),
        "served_a_second": round((verdicts["own text"] + verdicts["nearest to own text"]) / seconds, 1),
        "verdicts": verdicts,
        "faults": sorted(faults),
        "still_open": still_open,
        "memory_is_flat": flat,
        "memory_mb_after_warm_up_and_each_round": memory,
        "gpu_memory_mb": gpu_memory,
        "open_files": [int(figure["process_open_fds"]) for figure in figures[WARM_UP_ROUNDS - 1 :]],
    }


if __name__ == "__main__":
    main()
