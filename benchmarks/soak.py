"""Mixed requests past a server's capacity, with bad files and dropped connections among them.

    python benchmarks/soak.py MANIFEST --model MODEL --device cuda [--seconds 600] [--record memory.jsonl]

It learns each clip's text from a request sent alone. Then more connections than --max-requests each send one
request after another, so that the batches are full and some requests are refused. The load comes in eight
rounds. The memory of each of the server's processes is read as they go, and at rest after each.

It passes, with exit status 0, if every accepted request got its own text and every other a clear refusal,
nothing stays open, and memory has levelled off. That is, from the run's third quarter to its last, memory at
rest gains at most 2 MB a process; and under load, the last quarter is within 10 MB each of an earlier one.

Run large seeded weights with --precision fp32: rounding to fp16 can rewrite their whole text.
"""

import asyncio
import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import server_rig as rig
from soak_client import MIX, Client, Tally
from tachy.system.memory import TRIM_SECONDS

LIVE_CLIPS, LIVE_SECONDS = 4, 2
ROUNDS, READINGS_A_ROUND = 8, 15
MOST_GROWTH_MB = {"at_rest": 2, "under_load": 10}
"""For each process. Under load, memory also follows the audio that is under way."""
REST_SECONDS = TRIM_SECONDS + 0.5
RETRY_SECONDS = 0.1
MB = 2**20


def main() -> None:
    parser = rig.argument_parser(__doc__, limit_seconds=900)
    parser.add_argument("--seconds", type=float, default=600, help="of load")
    parser.add_argument("--clips", type=int, default=100, help="how many of the manifest's to use")
    parser.add_argument("--max-requests", type=int, default=256, help="with --url, it must be the server's")
    parser.add_argument("--overload", type=float, default=1.5, help="connections, over --max-requests")
    parser.add_argument("--record", type=Path, default=Path(os.devnull), help="gets each reading as a line")
    options, serve_arguments = parser.parse_known_args()
    everything = rig.recordings(options.manifest)
    clips = random.Random(0).sample(everything, min(options.clips, len(everything)))
    live = [rig.speech([clip], LIVE_SECONDS).tobytes() for clip in clips[:LIVE_CLIPS]]
    connections = round(options.max_requests * options.overload)

    async def learn(_: int) -> dict[str, list[str]]:
        client = Client(url, clips, live)
        async with client.session:
            counts = {"json": len(clips), "socket": len(live)}
            return {kind: [(await client.send(kind, n)).text for n in range(counts[kind])] for kind in counts}

    async def load(share: int) -> Tally:
        client, tally = Client(url, clips, live), Tally(texts)

        async def connection(number: int) -> None:
            chance = random.Random(f"{len(at_rest)} {number}")
            while time.monotonic() < end:
                (kind,) = chance.choices(list(MIX), list(MIX.values()))
                if await tally.send(client, kind, chance.randrange(len(clips))) == "refused as busy":
                    await asyncio.sleep(RETRY_SECONDS)

        async with client.session:
            await asyncio.gather(*map(connection, range(share, connections, options.clients)))
        return tally

    def read(state: str) -> dict[str, Any]:
        reading = {"second": round(time.monotonic() - begin, 1), "state": state} | _reading(url)
        with options.record.open("a") as record:
            print(json.dumps(reading), file=record)
        return reading

    async def watch() -> list[dict[str, Any]]:
        readings = []
        while (now := time.monotonic()) < end:
            readings.append(read("under load"))
            await rig.sleep_until(min(end, now + options.seconds / ROUNDS / READINGS_A_ROUND))
        return readings

    with rig.server(options, ["--max-requests", str(options.max_requests), *serve_arguments]) as url:
        (texts,) = rig.in_processes(1, learn)
        if len(set(texts["json"])) < len(clips):
            sys.exit("Some clips give the same text, so an answer sent to the wrong client would not show.")
        before, begin = rig.metrics(url), time.monotonic()
        tally, under_load, at_rest = Tally(texts), [], []
        for _ in range(ROUNDS):
            end = time.monotonic() + options.seconds / ROUNDS
            readings, *tallies = rig.in_processes(
                1 + options.clients, lambda n: load(n - 1) if n else watch()
            )
            tally, under_load = sum(tallies, tally), under_load + readings
            time.sleep(REST_SECONDS)
            at_rest.append(read("at rest"))
        report = rig.description(url, options) | {"seconds": options.seconds, "connections": connections}
        report |= _summary(tally, under_load, at_rest, before, rig.metrics(url))
    print(json.dumps(report))
    sys.exit(0 if report["passed"] else 1)


def _reading(url: str) -> dict[str, Any]:
    figures = rig.metrics(url)
    return {
        "memory_mb": {name: round(size / MB, 1) for name, size in rig.memory_bytes(figures).items()},
        "gpu_mb": _card_mb() if figures["tachy_gpu_memory_bytes"] else 0,
        "open_files": int(figures["process_open_fds"]),
        "clips": int(figures["tachy_batch_rows_sum"]),
    }


def _card_mb() -> int:
    """From the driver, and so with any other program's: the server's gauge is what it took at start-up."""
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return sum(map(int, subprocess.check_output(query).split()))


def _quarters(series: list[float]) -> list[float]:
    return [round(float(np.median(quarter)), 1) for quarter in np.array_split(series, 4)]


def _summary(
    tally: Tally,
    under_load: list[dict[str, Any]],
    at_rest: list[dict[str, Any]],
    before: dict[str, float],
    after: dict[str, float],
) -> dict[str, Any]:
    def mean(histogram: str) -> float:
        total, count = (after[name] - before[name] for name in (f"{histogram}_sum", f"{histogram}_count"))
        return round(total / count, 2)

    resting, loaded = ([sum(one["memory_mb"].values()) for one in series] for series in (at_rest, under_load))
    *earlier, last = _quarters(loaded)
    growth = {"at_rest": _quarters(resting)[3] - _quarters(resting)[2], "under_load": last - max(earlier)}
    processes = at_rest[-1]["memory_mb"]
    is_level = all(growth[state] <= most * len(processes) for state, most in MOST_GROWTH_MB.items())
    still_open = after["tachy_open_requests"] + after["tachy_open_streams"]
    answers = tally.report()
    return {
        "passed": is_level and not still_open and not answers["faults"] and tally.verdicts["own text"] > 0,
        "memory_has_levelled_off": is_level,
        "memory_mb_at_rest": {"all": [round(size, 1) for size in resting]}
        | {name: [one["memory_mb"].get(name, 0) for one in at_rest] for name in processes},
        "memory_mb_under_load_by_quarter": [*earlier, last],
        "gpu_mb_at_rest": [one["gpu_mb"] for one in at_rest],
        "open_files_before_and_after": [int(figures["process_open_fds"]) for figures in (before, after)],
        "still_open": still_open,
        "rows_a_batch": mean("tachy_batch_rows"),
        "batch_fill": mean("tachy_batch_fill_ratio"),
        **answers,
    }


if __name__ == "__main__":
    main()
