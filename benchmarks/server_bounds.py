"""Every costly client at once, while good clients go on: the server's memory, and the good clients' waits.

    python benchmarks/server_bounds.py MANIFEST [--workers 3] [--seconds 45]

The server is started on loopback with a key and its default limits. Each client of costly_clients.py begins
again a second after it is done or dropped. Meanwhile one client uploads a clip, one asks for /health and one
streams two seconds of speech, each over a new connection, five times a second at most.

Memory is the resident size of all the server's processes, read 50 times a second. The run passes, with exit
status 0, if it stays within 100 MB of its level under the good clients alone, and every good request gets its
right answer within --patience.
"""

import asyncio
import json
import sys
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import psutil

import server_rig as rig
from costly_clients import CLIENTS, LISTEN, MB, Client, Target

KEY = "benchmark"
MOST_GROWTH_MB = 100
QUIET_SECONDS, PAUSE_SECONDS = 4, 0.2


async def costly(target: Target, clients: list[Client], seconds: float) -> Counter[str]:
    """How many times each began."""
    begun: Counter[str] = Counter()

    async def again_and_again(client: Client) -> None:
        while True:
            begun[client.__name__] += 1
            with suppress(OSError, EOFError, RuntimeError):  # uvloop's, for writing to a closed connection.
                await client(target)
            await asyncio.sleep(1)

    with suppress(TimeoutError):
        await asyncio.wait_for(asyncio.gather(*map(again_and_again, clients)), seconds)
    return begun


async def good(url: str, clip: rig.Recording, seconds: float, patience: float) -> dict[str, dict[str, Any]]:
    form, live = rig.form(clip.data), rig.speech([clip], 2).tobytes()

    async def upload() -> object:
        async with session.post(url + rig.TRANSCRIPTIONS, data=form, headers=rig.FORM_HEADERS) as reply:
            return (await reply.json())["text"]

    async def health() -> object:
        async with session.get(f"{url}/health") as reply:
            return (await reply.json())["status"]

    async def stream() -> object:
        async with session.ws_connect(url + LISTEN) as socket:
            await socket.send_bytes(live)
            await socket.send_str('{"type": "CloseStream"}')
            messages = [message.json() async for message in socket]
        return " ".join(one["channel"]["alternatives"][0]["transcript"] for one in messages[:-1])

    async def repeated(request: Callable[[], Awaitable[object]]) -> dict[str, Any]:
        waits, answers, end = [], Counter[object](), time.monotonic() + seconds
        while (began := time.monotonic()) < end:
            try:
                answers[await asyncio.wait_for(request(), patience)] += 1
            except (aiohttp.ClientError, OSError, KeyError) as error:
                answers[f"failed: {error!r}"] += 1
            waits.append(time.monotonic() - began)
            await rig.sleep_until(began + PAUSE_SECONDS)
        return {"answers": answers, **rig.percentiles_ms(waits)}

    connector, headers = aiohttp.TCPConnector(force_close=True), {"authorization": f"Bearer {KEY}"}
    async with aiohttp.ClientSession(connector=connector, headers=headers, raise_for_status=True) as session:
        kinds = upload, health, stream
        results = await asyncio.gather(*map(repeated, kinds))
    return {kind.__name__: result for kind, result in zip(kinds, results, strict=True)}


def resident_mb(processes: list[psutil.Process]) -> float:
    return round(sum(process.memory_info().rss for process in processes) / MB, 1)


async def peak_mb(processes: list[psutil.Process], seconds: float) -> float:
    peak, end = 0.0, time.monotonic() + seconds
    while time.monotonic() < end:
        peak = max(peak, resident_mb(processes))
        await asyncio.sleep(0.02)
    return peak


def main() -> None:
    parser = rig.argument_parser(__doc__, limit_seconds=150)
    parser.add_argument("--seconds", type=float, default=45, help="longer than the server's --idle-seconds")
    parser.add_argument("--patience", type=float, default=5, help="seconds that a good request may take")
    parser.add_argument("--only", default="", help="just the costly clients whose names hold this")
    options, serve_arguments = parser.parse_known_args()
    if options.url:
        parser.error("this benchmark starts its own server")
    clip = min(rig.recordings(options.manifest), key=lambda clip: abs(clip.seconds - 7))
    clients, seconds = [client for client in CLIENTS if options.only in client.__name__], options.seconds
    with rig.server(options, ["--api-key", KEY, *serve_arguments]) as url:
        processes, target = psutil.Process().children(recursive=True), Target(urlsplit(url).port, KEY)
        (quiet,) = rig.in_processes(1, lambda _: good(url, clip, QUIET_SECONDS, options.patience))
        before = resident_mb(processes)
        parts = (
            lambda: costly(target, clients, seconds),
            lambda: good(url, clip, seconds, options.patience),
            lambda: peak_mb(processes, seconds),
        )
        begun, busy, peak = rig.in_processes(len(parts), lambda index: parts[index]())
        figures = rig.metrics(url)
    for kind, result in busy.items():
        ((right, _),) = quiet[kind].pop("answers").items()
        answers = result.pop("answers")
        result |= {"served": answers.pop(right, 0), "wrong": answers}
    passed = peak - before <= MOST_GROWTH_MB and all(
        one["served"] and not one["wrong"] for one in busy.values()
    )
    dropped = "tachy_dropped_connections_total"
    report = {
        "passed": passed,
        "server_processes": len(processes),
        "memory_mb": {"before": before, "peak": peak, "growth": round(peak - before, 1)},
        "good_alone": quiet,
        "good_among_costly": busy,
        "costly_begun": begun,
        "dropped": {name.split('"')[1]: count for name, count in figures.items() if name.startswith(dropped)},
    }
    print(json.dumps(report))
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
