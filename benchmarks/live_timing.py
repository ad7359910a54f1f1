"""How soon live words settle and utterances end, with audio fed in real time. One line of JSON a set.

    python benchmarks/live_timing.py SPEECH_FOLDER --device cuda

Each set is cut into streams of --seconds, which all run at once. Computing is inside the timer.

settling         from a word's end to the first result in which it is settled
ending           from the end of speech to its utterance's final, less the endpointing time
without_pause    utterances that ended where the audio has no pause of the endpointing time

Pauses are found here with no code of the stream's, from the whole recording's levels. In `aligned`, which is
`timed-words` with 1.5 s of faint noise after each clip, they are the gaps between force-aligned words.
"""

import argparse
import asyncio
import json
import time
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import tachy
from quality.sets import SETS
from tachy.audio import SAMPLE_RATE
from tachy_engines.checkpoints import DEFAULT_MODEL

MESSAGE_SAMPLES = SAMPLE_RATE // 25
FRAME = SAMPLE_RATE // 100
LEAST_PAUSE_DB, CLEAR_PAUSE_DB = 20, 30
"""Below the loudest twentieth of the ten seconds around. In between lie breaths and the ends of words."""
CLEAR_SECONDS = 0.25
"""A clear pause that is this much longer than the endpointing time has to end an utterance."""
GAP_SECONDS = 1.5

Span = tuple[float, float]


class Excerpt(NamedTuple):
    samples: np.ndarray
    pauses: list[Span]
    clear_pauses: list[Span]


@dataclass
class Timings:
    """Seconds of the stream at which things arrived."""

    words: list[tuple[tachy.Word, float]] = field(default_factory=list)
    endings: list[tuple[tachy.Word, float]] = field(default_factory=list)
    """Each with its utterance's last word."""


def pauses_by_level(samples: np.ndarray, decibels: float) -> list[Span]:
    powers = samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME).var(axis=1)
    powers = np.convolve(powers, np.ones(3) / 3, "same")
    around = sliding_window_view(np.pad(powers, 500, "reflect"), 1001)[::50]
    loud = np.repeat(np.quantile(around, 0.95, axis=1), 50)[: len(powers)]
    quiet = np.concatenate([[False], powers < loud * 10 ** (-decibels / 10), [False]])
    edges = np.flatnonzero(np.diff(quiet)) * FRAME / SAMPLE_RATE
    return list(zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True))


def by_level(samples: np.ndarray) -> Excerpt:
    return Excerpt(samples, *(pauses_by_level(samples, db) for db in (LEAST_PAUSE_DB, CLEAR_PAUSE_DB)))


def excerpts(speech: Path, name: str, seconds: float) -> list[Excerpt]:
    if name == "aligned":
        return aligned(speech, seconds)
    size = round(seconds * SAMPLE_RATE)
    parts = [r.samples[n : n + size] for r in SETS[name](speech) for n in range(0, len(r.samples), size)]
    return [by_level(part) for part in parts if len(part) > size / 4]


def aligned(speech: Path, seconds: float) -> list[Excerpt]:
    lines = (speech / "timed-words" / "manifest.jsonl").read_text().splitlines()
    gap = np.random.default_rng(0).normal(0, 1e-3, round(GAP_SECONDS * SAMPLE_RATE)).astype(np.float32)
    groups, length = [], seconds
    for recording, line in zip(SETS["timed-words"](speech), lines, strict=True):
        duration = (len(recording.samples) + len(gap)) / SAMPLE_RATE
        if length + duration > seconds:
            groups.append(([], []))
            length = 0.0
        groups[-1][0].extend([recording.samples, gap])
        groups[-1][1].extend((length + w["start"], length + w["end"]) for w in json.loads(line)["words"])
        length += duration
    gaps = [[(a[1], b[0]) for a, b in pairwise([*words, (np.inf,)])] for _, words in groups]
    return [Excerpt(np.concatenate(parts), g, g) for (parts, _), g in zip(groups, gaps, strict=True)]


async def hear(recognizer: tachy.Recognizer, samples: np.ndarray, endpointing: float, wait: float) -> Timings:
    async def send() -> None:
        for end in range(MESSAGE_SAMPLES, len(samples) + 1, MESSAGE_SAMPLES):
            await asyncio.sleep(start + end / SAMPLE_RATE - time.perf_counter())
            await stream.feed_async(samples[end - MESSAGE_SAMPLES : end])
        stream.finish()

    timings, counted, start = Timings(), 0, time.perf_counter() + wait
    with recognizer.stream(endpointing=endpointing) as stream:
        sender = asyncio.create_task(send())
        async for result in stream:
            now = time.perf_counter() - start
            settled = len(result.words) if result.is_final else len(result.text[: result.settled].split())
            if not result.flushed:
                timings.words += [(word, now) for word in result.words[counted:settled]]
            if result.ends_utterance and result.words and not result.flushed:
                timings.endings.append((result.words[-1], now))
            counted = 0 if result.is_final else settled
        await sender
    return timings


def figures(parts: list[Excerpt], all_timings: list[Timings], endpointing: float) -> dict:
    settling, ending, without_pause, utterances = [], [], 0, 0
    for (samples, pauses, clear_pauses), timings in zip(parts, all_timings, strict=True):
        duration = len(samples) / SAMPLE_RATE
        settling += [now - word.end for word, now in timings.words]
        long = [(start, end) for start, end in pauses if end - start >= endpointing]
        utterances += len(timings.endings)
        without_pause += sum(
            not any(word.start < end and start < now for start, end in long) for word, now in timings.endings
        )
        for start, end in clear_pauses:
            # Only a pause after new words owes a final. The model may time the next word 0.5 s early.
            ended = max((word.start for word, now in timings.endings if now <= start), default=-1)
            spoken = any(ended < word.start < min(start, end - 0.5) for word, _ in timings.words)
            if spoken and min(end, duration) - start >= endpointing + CLEAR_SECONDS:
                arrival = min((now for _, now in timings.endings if now > start), default=duration)
                ending.append(arrival - start - endpointing)
    return {
        "words": len(settling),
        "settling_seconds": quantiles(settling),
        "pauses": len(ending),
        "ending_seconds": quantiles(ending),
        "utterances": utterances,
        "without_pause": without_pause,
    }


def quantiles(values: list[float]) -> dict[str, float]:
    return dict(zip(("median", "p95"), np.quantile(values, [0.5, 0.95]).round(2).tolist(), strict=True))


async def measure(recognizer: tachy.Recognizer, sets: dict[str, list[Excerpt]], endpointing: float) -> None:
    every = [part for parts in sets.values() for part in parts]
    waits = np.random.default_rng(0).uniform(0.2, 1.2, len(every))
    hearings = (hear(recognizer, part.samples, endpointing, w) for part, w in zip(every, waits, strict=True))
    timings = await asyncio.gather(*hearings)
    first = 0
    for name, parts in sets.items():
        line = figures(parts, timings[first : first + len(parts)], endpointing)
        print(json.dumps({"set": name, "streams": len(parts), **line}))
        first += len(parts)
    print(json.dumps({"set": "all", "streams": len(every), **figures(every, timings, endpointing)}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("speech", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--sets", nargs="+", default=["aligned", "sample-joined", "interviews", "calls"])
    parser.add_argument("--streams", type=int, help="use only the first so many of each set; 1 on a CPU")
    parser.add_argument("--seconds", type=float, default=40)
    parser.add_argument("--chunk-ms", type=int)
    parser.add_argument("--endpointing", type=float, default=0.6)
    options = parser.parse_args()
    sets = {name: excerpts(options.speech, name, options.seconds)[: options.streams] for name in options.sets}
    streams = sum(map(len, sets.values()))
    with tachy.load(options.model, options.device, chunk_ms=options.chunk_ms, max_streams=streams) as model:
        asyncio.run(measure(model, sets, options.endpointing))


if __name__ == "__main__":
    main()
