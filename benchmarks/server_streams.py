"""How many live streams a server holds over real WebSockets on loopback.

    python benchmarks/server_streams.py MANIFEST --model MODEL --device cuda --streams 1000
    python benchmarks/server_streams.py MANIFEST --model MODEL --device cuda --windows --chunk-ms 960

Each stream sends 16-bit PCM to /v1/listen in real time, and starts at its own moment. A load is held if at
most 0.1% of the latencies are over --chunk-ms, and every stream closed with all its audio heard.

For a cache-aware model a message is one chunk. Its latency runs from when it was due to be sent to the first
result that shows a word from it. A chunk without a token draws no message, and is not counted.

With --windows, for a model with no cache, a message is 80 ms and --chunk-ms is the hop. A window's latency
runs from when the audio at its interim result's end was due to be sent. That is up to 0.3 s before the
window's end, so latencies are overstated by as much.
"""

import argparse
import asyncio
import gc
import json
import math
import random
import time
from array import array
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import aiohttp
import numpy as np

import server_rig as rig
from tachy.audio import SAMPLE_RATE
from tachy.live.windows import LONGEST_SECONDS

QUERY = "/v1/listen?encoding=linear16&sample_rate=16000&interim_results=true&punctuate=true"
AUDIO_SECONDS = 1800
CONNECTIONS_A_SECOND = 1000
SETTLE_SECONDS = 1.0
CLOSE_PATIENCE = 5.0
MOST_LATE_SHARE = 0.001
WINDOW_MESSAGE_MS = 80


@dataclass
class Tally:
    latencies: array = field(default_factory=lambda: array("f"))
    send_lags: array = field(default_factory=lambda: array("f"))
    endings: Counter = field(default_factory=Counter)
    words: int = 0
    server_cores: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Load:
    url: str
    chunks: list[bytes]
    chunk_seconds: float
    begin: float
    end: float
    windows: bool


def window_shown(result: dict[str, Any], chunk_seconds: float) -> set[int]:
    """A final ends where its words do, which says nothing of its window."""
    return (
        set() if result["is_final"] else {int((result["start"] + result["duration"] - 0.002) / chunk_seconds)}
    )


def chunks_shown(result: dict[str, Any], chunk_seconds: float) -> set[int]:
    """Word times count too, as the server skips an interim result that a newer one has overtaken."""
    words = result["channel"]["alternatives"][0]["words"]
    # A mark between utterances is held back on purpose, until a word follows it.
    spoken = [word for word in words[-4:] if word["punctuated_word"][0].isalnum()]
    times = [moment for word in spoken for moment in (word["start"] + 0.002, word["end"] - 0.002)]
    if not result["is_final"]:
        times.append(result["start"] + result["duration"] - 0.002)
    return {int(moment / chunk_seconds) for moment in times}


async def stream(session: aiohttp.ClientSession, load: Load, start: float, first: int, tally: Tally) -> str:
    """Chunk n is due at `start` plus n chunks. Returns how the stream ended."""
    count = math.ceil((load.end - start) / load.chunk_seconds)

    async def send() -> None:
        for number in range(count):
            due = start + number * load.chunk_seconds
            await rig.sleep_until(due)
            if due >= load.begin:
                tally.send_lags.append(time.monotonic() - due)
            await socket.send_bytes(load.chunks[(first + number) % len(load.chunks)])
        # At once: the last frames are decoded only on closing, and their words count against the last chunk.
        await socket.send_str('{"type": "CloseStream"}')

    await rig.sleep_until(start - 0.2)
    async with session.ws_connect(load.url + QUERY, compress=0) as socket:
        sending = asyncio.create_task(send())
        answered, heard = -1, 0.0
        async for message in socket:
            now, result = time.monotonic(), json.loads(message.data)
            if result["type"] != "Results":
                heard = result.get("duration", 0.0)
                continue
            shown = (window_shown if load.windows else chunks_shown)(result, load.chunk_seconds)
            fresh = [n for n in shown if answered < n < count]
            answered = max(fresh, default=answered)
            due = (start + number * load.chunk_seconds for number in fresh)
            tally.latencies.extend(now - moment for moment in due if moment >= load.begin)
            if result["is_final"]:
                tally.words += len(result["channel"]["alternatives"][0]["words"])
        sending.cancel()
    whole = socket.close_code == 1000 and math.isclose(heard, count * load.chunk_seconds)
    return "whole" if whole else f"closed {socket.close_code}"


def hold(
    url: str, chunks: list[bytes], streams: int, seconds: float, options: argparse.Namespace
) -> dict[str, Any]:
    clients, patience = options.clients, options.chunk_ms / 1000
    chunk_seconds = len(chunks[0]) / 2 / SAMPLE_RATE
    first_start, ramp = time.monotonic() + 0.6, max(chunk_seconds, streams / CONNECTIONS_A_SECOND)
    if options.windows:  # Streams that began together would all have their longest windows together.
        ramp = max(ramp, LONGEST_SECONDS / 2)
    begin = first_start + ramp + SETTLE_SECONDS
    load = Load(url, chunks, chunk_seconds, begin, begin + seconds, options.windows)

    async def client(index: int) -> Tally:
        gc.disable()  # Its pauses would count against the server.
        tally, chance = Tally(), random.Random(index)

        async def one() -> None:
            start, first = first_start + chance.uniform(0, ramp), chance.randrange(len(chunks))
            try:
                async with asyncio.timeout(load.end + CLOSE_PATIENCE - time.monotonic()):
                    tally.endings[await stream(session, load, start, first, tally)] += 1
            except (aiohttp.ClientError, OSError) as error:
                tally.endings[f"{type(error).__name__} {getattr(error, 'status', '')}".strip()] += 1

        async def watch_server() -> None:
            if index == 0:
                tally.server_cores = await rig.server_cores(url, load.begin, load.end)

        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            await asyncio.gather(watch_server(), *(one() for _ in range(index, streams, clients)))
        return tally

    tallies = rig.in_processes(clients, client)
    latencies = np.concatenate([tally.latencies for tally in tallies])
    lags = np.concatenate([tally.send_lags for tally in tallies])
    endings = sum((tally.endings for tally in tallies), Counter())
    late_share = float(np.mean(latencies > patience)) if len(latencies) else None
    audio_seconds = streams * (load.end - first_start - ramp / 2)
    return {
        "streams": streams,
        "held": endings["whole"] == streams and late_share is not None and late_share <= MOST_LATE_SHARE,
        "late_share": late_share,
        **rig.percentiles_ms(latencies),
        "messages": len(lags),
        "latencies": len(latencies),
        "words_an_audio_second": round(sum(tally.words for tally in tallies) / audio_seconds, 2),
        "endings": endings,
        "send_lag": rig.percentiles_ms(lags),
        "server_cores": tallies[0].server_cores,
    }


def chunked(samples: np.ndarray, chunk_ms: int) -> list[bytes]:
    size = chunk_ms * SAMPLE_RATE // 1000
    return [chunk.tobytes() for chunk in samples[: len(samples) // size * size].reshape(-1, size)]


def main() -> None:
    parser = rig.argument_parser(__doc__, limit_seconds=0)
    parser.add_argument(
        "--streams", default="1000", help="the loads, rising, with commas; N:S runs N for S seconds"
    )
    parser.add_argument("--seconds", type=float, default=60, help="measured at each load")
    parser.add_argument("--chunk-ms", type=int, default=160, help="with --url, it must be the server's")
    parser.add_argument("--windows", action="store_true", help="the model has no cache")
    options, serve_arguments = parser.parse_known_args()
    pairs = (load.partition(":") for load in options.streams.split(","))
    loads = [(int(streams), float(seconds or options.seconds)) for streams, _, seconds in pairs]
    options.limit = options.limit or math.ceil(sum(n / CONNECTIONS_A_SECOND + s + 20 for n, s in loads))
    message_ms = WINDOW_MESSAGE_MS if options.windows else options.chunk_ms
    chunks = chunked(rig.speech(rig.recordings(options.manifest), AUDIO_SECONDS), message_ms)
    sizes = ["--chunk-ms", str(options.chunk_ms), "--max-streams", str(max(loads)[0])]
    with rig.server(options, [*sizes, *serve_arguments]) as url:
        report = rig.description(url, options) | {"chunk_ms": options.chunk_ms, "loads": []}
        for streams, seconds in loads:
            report["loads"].append({"seconds": seconds} | hold(url, chunks, streams, seconds, options))
            if (report["loads"][-1]["late_share"] or 0) > 0.2:
                break  # A larger load would only spend time.
    print(json.dumps(report))


if __name__ == "__main__":
    main()
