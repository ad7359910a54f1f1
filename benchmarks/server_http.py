"""Throughput and latency of POST /v1/audio/transcriptions over loopback.

    python benchmarks/server_http.py MANIFEST --model MODEL --device cuda

lone   one 7 s WAV at a time
loads  the manifest's files as they are, from so many connections, each sending its next on an answer

A latency runs from the first byte sent to the last received. `times_real_time` is the audio of the
answers that arrived in the measured seconds, over those seconds.
"""

import asyncio
import json
import random
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

import aiohttp

import server_rig as rig

START_SECONDS = 0.3
LONE_SECONDS = 7


def closed_loop(
    url: str, forms: Sequence[rig.Recording], connections: int, clients: int, seconds: float, warm_up: float
) -> dict[str, Any]:
    clients = min(clients, connections)
    begin = time.monotonic() + START_SECONDS + warm_up
    end = begin + seconds

    async def client(index: int) -> tuple[list[tuple[int, float, float]], dict[str, float]]:
        answers: list[tuple[int, float, float]] = []

        async def connection(number: int) -> None:
            chance = random.Random(number)
            await rig.sleep_until(begin - warm_up)
            while (sent := time.monotonic()) < end:
                body, audio_seconds = chance.choice(forms)
                async with session.post(
                    url + rig.TRANSCRIPTIONS, data=body, headers=rig.FORM_HEADERS
                ) as reply:
                    has_text = b'"text"' in await reply.read()
                assert has_text == (reply.status == 200)
                if begin <= (now := time.monotonic()) < end:
                    answers.append((reply.status, now - sent, audio_seconds))
                if reply.status != 200:
                    await asyncio.sleep(0.05)

        async def server_cores() -> dict[str, float]:
            return await rig.server_cores(url, begin, end) if index == 0 else {}

        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
            cores, *_ = await asyncio.gather(
                server_cores(), *map(connection, range(index, connections, clients))
            )
        return answers, cores

    before = rig.metrics(url)
    results = rig.in_processes(clients, client)
    after = rig.metrics(url)
    answers = [answer for answers, _ in results for answer in answers]
    served = [answer for answer in answers if answer[0] == 200]
    rows, batches = (
        after[name] - before[name] for name in ("tachy_batch_rows_sum", "tachy_batch_rows_count")
    )
    return {
        "connections": connections,
        "times_real_time": round(sum(audio for _, _, audio in served) / seconds, 1),
        "requests_a_second": round(len(served) / seconds, 1),
        **rig.percentiles_ms([latency for _, latency, _ in served]),
        "statuses": Counter(status for status, _, _ in answers),
        "rows_a_batch": round(rows / max(batches, 1), 1),
        "server_cores": results[0][1],
    }


def main() -> None:
    parser = rig.argument_parser(__doc__, limit_seconds=60)
    parser.add_argument("--connections", default="4,16,64,256,768", help="the loads, with commas")
    parser.add_argument("--seconds", type=float, default=3, help="measured at each load")
    parser.add_argument("--warm-up", type=float, default=0.7, help="seconds before each measurement")
    options, serve_arguments = parser.parse_known_args()
    clips = rig.recordings(options.manifest)
    forms = [rig.Recording(rig.form(clip.data), clip.seconds) for clip in clips]
    lone = [rig.Recording(rig.form(rig.wav(rig.speech(clips, LONE_SECONDS))), LONE_SECONDS)]
    with rig.server(options, serve_arguments) as url:
        report = rig.description(url, options) | {
            "mean_clip_seconds": round(sum(clip.seconds for clip in clips) / len(clips), 2),
            "lone": closed_loop(url, lone, 1, 1, min(options.seconds, 2), options.warm_up),
            "loads": [
                closed_loop(url, forms, int(count), options.clients, options.seconds, options.warm_up)
                for count in options.connections.split(",")
            ],
        }
    print(json.dumps(report))


if __name__ == "__main__":
    main()
