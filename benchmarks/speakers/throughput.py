"""What labels cost: the same long recordings with them and without, in turn."""

import math
import statistics
import time

import numpy as np

import tachy
from tachy.audio import SAMPLE_RATE

PASSES = 3


def repeated(recordings: list[np.ndarray], hours: float) -> list[np.ndarray]:
    return recordings * math.ceil(hours / hours_of(recordings))


def hours_of(recordings: list[np.ndarray]) -> float:
    return sum(map(len, recordings)) / SAMPLE_RATE / 3600


def times_real_time(recognizer: tachy.Recognizer, sources: list[np.ndarray], speakers: str | None) -> int:
    started = time.perf_counter()
    seconds = sum(one.duration for one in recognizer.transcribe_many(sources, speakers=speakers))
    return round(seconds / (time.perf_counter() - started))


def throughput(recognizer: tachy.Recognizer, recordings: list[np.ndarray], hours: float) -> dict:
    """From samples in memory to words, as times real time."""
    sources = repeated(recordings, hours)
    recognizer.transcribe(recordings[0], speakers="auto")
    speeds = {"plain": [], "labelled": []}
    for _ in range(PASSES):
        for name, speakers in (("plain", None), ("labelled", "auto")):
            speeds[name].append(times_real_time(recognizer, sources, speakers))
    share = statistics.median(speeds["labelled"]) / statistics.median(speeds["plain"])
    return {"hours": round(hours_of(sources), 1), **speeds, "labelled_percent": round(100 * share)}
