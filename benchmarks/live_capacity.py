"""How many live streams one process holds, with no network in the way. For cache-aware models.

    python benchmarks/live_capacity.py MODEL MANIFEST --chunk-ms 80 --streams 1:3,1000:5,2000:60

Each load is STREAMS:SECONDS. Streams come from `recognizer.stream()`, start staggered over one chunk's
length, and get one chunk a message in real time. A chunk's latency runs from when it was due to be fed until
its words are in the stream. A load is held if at most 0.1% of chunks took longer than one chunk's length.
Where `host_cores` nears 1, the limit is Python's GIL and not the device.
"""

import argparse
import gc
import json
import time
from array import array
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import tachy
from tachy.audio import SAMPLE_RATE, read_audio
from tachy.batch.manifest import read_manifest


class Caller:
    __slots__ = ("answered", "deliver", "stream", "tokens")

    def __init__(self, recognizer: tachy.Recognizer) -> None:
        self.stream = recognizer.stream()
        self.stream.feed(np.zeros(1, np.float32))  # This takes its slot.
        # A chunk without a token gives no result, so the time of each is taken at the slot.
        slot = self.stream._listener._slot
        self.deliver, slot.on_tokens = slot.on_tokens, self.on_tokens
        self.answered, self.tokens = array("d"), 0

    def on_tokens(self, tokens, frames_done: int, finished: bool) -> None:
        self.deliver(tokens, frames_done, finished)
        self.answered.append(time.perf_counter())
        if tokens is not None:
            self.tokens += len(tokens.ids)


def run_load(recognizer: tachy.Recognizer, messages: list, streams: int, seconds: float) -> dict:
    period = len(messages[0]) / SAMPLE_RATE
    rounds, gap = max(1, round(seconds / period + 0.49)), period / streams
    callers = [Caller(recognizer) for _ in range(streams)]
    stride = max(1, len(messages) // streams)
    start, results, cpu_at_start = time.perf_counter() + 0.01, 0, time.process_time()
    for turn in range(rounds):
        for index, caller in enumerate(callers):
            if (early := start + turn * period + index * gap - time.perf_counter()) > 0:
                time.sleep(early if streams < 100 else max(early, 0.001))
            results += len(caller.stream.poll())
            caller.stream.feed(messages[(index * stride + turn) % len(messages)])
    host_cores = (time.process_time() - cpu_at_start) / (time.perf_counter() - start)
    deadline = time.perf_counter() + 5
    while any(len(caller.answered) < rounds for caller in callers) and time.perf_counter() < deadline:
        time.sleep(0.01)

    latencies = np.full((streams, rounds), deadline)
    for index, caller in enumerate(callers):
        caller.stream.close()
        latencies[index, : len(caller.answered)] = caller.answered
    latencies -= start + np.arange(rounds) * period + np.arange(streams)[:, None] * gap
    late = float((latencies > period).mean())
    percentiles = (1000 * np.percentile(latencies, [50, 99, 99.9])).round(1).tolist()
    return {
        "streams": streams,
        "seconds": round(rounds * period, 1),
        "held": late <= 0.001,
        "late_share": round(late, 5),
        **dict(zip(("median_ms", "p99_ms", "p999_ms"), percentiles, strict=True)),
        "tokens_per_audio_second": round(sum(c.tokens for c in callers) / (streams * rounds * period), 2),
        "results": results,
        "host_cores": round(host_cores, 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--chunk-ms", type=int)
    parser.add_argument("--streams", default="1:3,1000:60")
    arguments = parser.parse_args()
    loads = [
        (int(count), float(seconds))
        for count, seconds in (load.split(":") for load in arguments.streams.split(","))
    ]

    with ThreadPoolExecutor() as pool:
        audio = np.concatenate(
            list(pool.map(read_audio, [e.source for e in read_manifest(arguments.manifest)]))
        )
    # No files are transcribed, so their engine is kept small.
    limits = {"max_streams": max(loads)[0], "max_clip_seconds": 1, "batch_seconds": 1}
    with tachy.load(arguments.model, arguments.device, chunk_ms=arguments.chunk_ms, **limits) as recognizer:
        layout = recognizer.scheduler.live
        if layout is None:
            parser.error(f"{arguments.model} is not a cache-aware model")
        size = layout.chunk_samples
        messages = list(audio[: len(audio) // size * size].reshape(-1, size))
        setup = {
            "device": recognizer.scheduler.devices[0],
            "chunk_ms": 1000 * size // SAMPLE_RATE,
            "memory_gb": round(recognizer.scheduler.memory_bytes / 1e9, 1),
        }
        print(json.dumps(setup), flush=True)
        # As the server does: a full collection would stall every stream for longer than a chunk.
        gc.set_threshold(20_000, 10, 10)
        for streams, seconds in loads:
            gc.collect()
            gc.freeze()
            print(json.dumps(run_load(recognizer, messages, streams, seconds)), flush=True)


if __name__ == "__main__":
    main()
