"""What the host spends on long recordings, which no GPU is needed to measure.

    python benchmarks/long_host_cost.py MANIFEST TOKENS [--hours 10] [--speakers] [--workers 8] [--files]

The first run hears the manifest on the CPU in int8, and keeps each clip's tokens in the file TOKENS. They are
then replayed, so the same parts get second hearings as with the real model. Batches are packed as for a GPU,
and come back after about the time that an H200 takes. The figures say nothing of a GPU's own speed.

The threads' times are those of the process that owns the device. `--workers` sets the number of worker
processes, whatever the cores, and 0 keeps all the work in this one.
"""

import argparse
import json
import pickle
import resource
import statistics
import threading
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from speakers.throughput import hours_of, repeated, times_real_time
from tachy.audio import read_audio
from tachy.batch.manifest import read_manifest
from tachy.recognizer import Recognizer
from tachy.scheduler import Scheduler
from tachy_engines.backend import Packing
from tachy_engines.batch_shapes import longest_clip
from tachy_engines.checkpoints import DEFAULT_MODEL, load_checkpoint
from tachy_engines.cpu.backend import CpuBackend
from tachy_engines.cuda.packing import BATCH_FRAMES, PackedLayout
from tachy_engines.options import EngineOptions

PASSES = 5
SECONDS_A_BATCH, SECONDS_A_FRAME, DECODING_SECONDS = 2.5e-3, 2.5e-6, 6e-3


def key_of(samples: np.ndarray) -> tuple[int, bytes]:
    return len(samples), samples[len(samples) // 2 :][:4].tobytes()


class Recorder(CpuBackend):
    def __init__(self, checkpoint, tokens: dict) -> None:
        super().__init__(checkpoint, EngineOptions(precision="int8"))
        self._tokens = tokens

    def step(self, clips):
        step = super().step(clips)
        self._tokens.update(zip([key_of(clip.samples) for clip in clips], step.result(), strict=True))
        return step


class TimedStep(NamedTuple):
    tokens: list
    encoded_at: float

    def encoded(self) -> bool:
        return time.monotonic() >= self.encoded_at

    def done(self) -> bool:
        return time.monotonic() >= self.encoded_at + DECODING_SECONDS

    def result(self) -> list:
        return self.tokens


class Replayer:
    device, uses_host_cores, depth, live, live_rows, hop_seconds = "replay", False, 3, None, 0, 1.0

    def __init__(self, config, tokens: dict) -> None:
        frames_of, self._layout = config.encoder.frames, PackedLayout(config.encoder, BATCH_FRAMES)
        self.packing = Packing(self._layout.sizes, frames_of)
        self.shapes = self._layout.shapes(config, longest_clip(config, None))
        self._staging = {name: np.zeros(shape, kind) for name, (kind, shape) in self._layout.fields().items()}
        self._tokens, self._free_at = tokens, 0.0

    def step(self, clips):
        frames, _, _ = self._layout.pack(clips, self._staging)
        self._free_at = max(self._free_at, time.monotonic()) + SECONDS_A_BATCH + frames * SECONDS_A_FRAME
        return TimedStep([self._tokens[key_of(clip.samples)] for clip in clips], self._free_at)

    def close(self) -> None:
        pass


def spent() -> Counter[str]:
    """So far: each kind of thread's processor time, and how often a thread has had to wait."""
    totals = Counter(switches=resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw)
    for thread in threading.enumerate():
        totals[f"{thread.name} ms"] += 1000 * time.clock_gettime(time.pthread_getcpuclockid(thread.ident))
    return totals


def workers_ready(recognizer: Recognizer) -> bool:
    route = recognizer._workers
    return sum(worker.ready for worker in (route.pool.workers if route.pool else ())) == route.processes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("tokens", type=Path)
    parser.add_argument("--hours", type=float, default=10)
    parser.add_argument("--speakers", action="store_const", const="auto")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--files", action="store_true", help="give paths instead of arrays")
    options = parser.parse_args()
    checkpoint, tokens = load_checkpoint(DEFAULT_MODEL), {}
    files = [entry.source for entry in read_manifest(options.manifest)]
    recordings = [read_audio(file) for file in files]
    if not options.tokens.exists():
        scheduler = Scheduler([lambda: Recorder(checkpoint, tokens)])
        with Recognizer(checkpoint, scheduler, labels_speakers=True) as recognizer:
            list(recognizer.transcribe_many(recordings, speakers="auto"))
        options.tokens.write_bytes(pickle.dumps(tokens))
    tokens = pickle.loads(options.tokens.read_bytes())

    arrays = repeated(recordings, options.hours)
    sources = files * (len(arrays) // len(files)) if options.files else arrays
    scheduler = Scheduler([lambda: Replayer(checkpoint.config, tokens)])
    with Recognizer(checkpoint, scheduler, labels_speakers=True) as recognizer:
        recognizer.transcribe(recordings[0], speakers=options.speakers)
        if options.workers is not None:
            recognizer._workers.processes = options.workers
        while not workers_ready(recognizer):
            times_real_time(recognizer, sources, options.speakers)
        before = spent()
        speeds = [times_real_time(recognizer, sources, options.speakers) for _ in range(PASSES)]
        hours = hours_of(arrays) * PASSES
        hourly = {name: round(total / hours) for name, total in (spent() - before).items()}
    print(json.dumps({"times_real_time": statistics.median(speeds), "passes": speeds, "an_hour": hourly}))


if __name__ == "__main__":
    main()
