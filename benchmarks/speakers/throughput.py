"""What labels cost: the same long recordings with them and without, in turn."""

import math
import statistics
import time

import numpy as np

import tachy
from tachy.audio import SAMPLE_RATE

PASSES = 3


def throughput(recognizer: tachy.Recognizer, recordings: list[np.ndarray], hours: float) -> dict:
    """From samples in memory to words, as times real time."""
    sources = recordings * math.ceil(hours * 3600 * SAMPLE_RATE / sum(map(len, recordings)))
    recognizer.transcribe(recordings[0], speakers="auto")
    speeds = {"plain": [], "labelled": []}
    for _ in range(PASSES):
        for name, speakers in (("plain", None), ("labelled", "auto")):
            started = time.perf_counter()
            seconds = sum(one.duration for one in recognizer.transcribe_many(sources, speakers=speakers))
            speeds[name].append(round(seconds / (time.perf_counter() - started)))
    share = statistics.median(speeds["labelled"]) / statistics.median(speeds["plain"])
    return {"hours": round(seconds / 3600, 1), **speeds, "labelled_percent": round(100 * share)}
