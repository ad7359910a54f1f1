"""Figures taken through the public interface."""

import random
import statistics
import string
import subprocess
import time
from pathlib import Path

import numpy as np

import tachy
from tachy.audio import SAMPLE_RATE
from tachy_engines.backend import Clip
from tachy_engines.cuda.runtime import RUNTIME

PASSES = 3


class MemoryWatch:
    """The card's peak use as the driver reports it, the CUDA context included, less what was there before."""

    QUERY = ("nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits")

    def __enter__(self) -> "MemoryWatch":
        self._before = int(subprocess.check_output(self.QUERY))
        self._watcher = subprocess.Popen([*self.QUERY, "--loop-ms=250"], stdout=subprocess.PIPE)
        return self

    def __exit__(self, *exception: object) -> None:
        self._watcher.terminate()
        self.peak_bytes = (max(map(int, self._watcher.communicate()[0].split())) - self._before) << 20


def setup(recognizer: tachy.Recognizer) -> dict:
    return {
        "model": recognizer.checkpoint.name,
        "device": recognizer.scheduler.devices[0],
        "runtime": RUNTIME,
    }


def token_rate(recognizer: tachy.Recognizer, clips: list) -> dict:
    futures = [
        recognizer.scheduler.submit(Clip(clip[: recognizer.scheduler.max_clip_samples])) for clip in clips
    ]
    tokens = sum(len(future.result().ids) for future in futures)
    return {"tokens_per_audio_second": round(tokens * SAMPLE_RATE / sum(map(len, clips)), 2)}


def throughput(recognizer: tachy.Recognizer, sources: list, **options) -> dict:
    speeds = []
    for _ in range(PASSES):
        seconds = words = 0
        started = time.perf_counter()
        for transcript in recognizer.transcribe_many(sources, **options):
            seconds += transcript.duration
            words += len(transcript.words)
        speeds.append(round(seconds / (time.perf_counter() - started)))
    return {
        "times_real_time": statistics.median(speeds),
        "passes": speeds,
        "hours": round(seconds / 3600, 2),
        "words": words,
    }


def one_file(recognizer: tachy.Recognizer, path: Path) -> dict:
    times = []
    for _ in range(PASSES):
        started = time.perf_counter()
        transcript = recognizer.transcribe(path)
        times.append(round(time.perf_counter() - started, 2))
    hours = round(transcript.duration / 3600, 2)
    return {
        "seconds": statistics.median(times),
        "passes": times,
        "hours": hours,
        "words": len(transcript.words),
    }


def seven_second_clips(clips: list) -> list:
    return [clip[: 7 * SAMPLE_RATE] for clip in clips if len(clip) >= 7 * SAMPLE_RATE]


def latency(recognizer: tachy.Recognizer, clips: list, calls: int = 200) -> dict:
    """Each timed call follows one of some other length."""
    chance, timed, between = random.Random(0), [], []
    sevens = seven_second_clips(clips)
    for _ in range(calls):
        for clip, times in ((chance.choice(clips), between), (chance.choice(sevens), timed)):
            started = time.perf_counter()
            recognizer.transcribe(clip)
            times.append(1000 * (time.perf_counter() - started))
    median, p99 = np.percentile(timed, [50, 99]).round(2).tolist()
    return {"median_ms": median, "p99_ms": p99, "slowest_of_any_length_ms": round(max(between), 2)}


def phrases(count: int) -> list[str]:
    chance = random.Random(0)
    return ["".join(chance.choices(string.ascii_lowercase, k=chance.randint(5, 10))) for _ in range(count)]
