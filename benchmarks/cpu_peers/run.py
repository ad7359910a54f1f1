"""tachy, onnx-asr and sherpa-onnx on the CPU, from host arrays to text, in fp32, in one run.

    python benchmarks/cpu_peers/run.py FOLDER MANIFEST [--threads 2] [--seconds 60]

FOLDER is what export.py wrote. Each system has a process of its own, and only one works at a time.
In every round tachy makes one pass over the clips, and each peer one at each batch size.
"""

import argparse
import difflib
import json
import multiprocessing
import os
import random
import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from systems import SAMPLE_RATE, SYSTEMS

_system = None
"""The one that this process holds."""


class Pass(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    texts: list[str]


def open_system(name: str, folder: Path, threads: int) -> dict:
    global _system
    started = time.perf_counter()
    _system = SYSTEMS[name](folder, threads)
    return _system.versions | {"start_seconds": round(time.perf_counter() - started, 1)}


def token_count(clips: list) -> int:
    return _system.token_count(clips)


def timed_pass(clips: list, batch: int | None) -> Pass:
    wall, cpu = time.perf_counter(), time.process_time()
    texts = _system.texts(clips, batch)
    return Pass(time.perf_counter() - wall, time.process_time() - cpu, texts)


def peak_gb() -> float:
    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, 2)


def draw_clips(manifest: Path, seconds: float) -> list:
    from tachy.audio import read_audio
    from tachy.batch.manifest import read_manifest

    sources = [entry.source for entry in read_manifest(manifest)]
    random.Random(0).shuffle(sources)
    clips = []
    while sources and sum(map(len, clips)) < seconds * SAMPLE_RATE:
        clips.append(read_audio(sources.pop()))
    return clips


def speed(passes: list[Pass], audio_seconds: float) -> dict:
    """Processor time suffers less from a busy machine than wall time does."""
    speeds = [round(audio_seconds / one.wall_seconds, 2) for one in passes]
    costs = [round(one.cpu_seconds / audio_seconds, 3) for one in passes]
    return {
        "times_real_time": statistics.median(speeds),
        "rounds": speeds,
        "cpu_seconds_per_audio_second": statistics.median(costs),
        "cpu_rounds": costs,
    }


def agreement(texts: list[str], others: list[str]) -> dict:
    pairs = [(text.split(), other.split()) for text, other in zip(texts, others, strict=True)]
    shared = sum(
        block.size
        for pair in pairs
        for block in difflib.SequenceMatcher(None, *pair, autojunk=False).get_matching_blocks()
    )
    return {
        "clips_as_tachy": f"{sum(words == other for words, other in pairs)} of {len(pairs)}",
        "words_as_tachy": f"{shared} of {sum(len(words) for words, _ in pairs)}",
    }


def report(figure: str, **figures: object) -> None:
    print(json.dumps({"figure": figure, **figures, "load": round(os.getloadavg()[0], 1)}), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--seconds", type=float, default=60, help="clips are drawn until they reach this")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 2, 4], help="the sizes that peers try")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    # The workers inherit this, so that NumPy's threads are held to the same count.
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = str(arguments.threads)
    clips = draw_clips(arguments.manifest, arguments.seconds)
    seconds = sum(map(len, clips)) / SAMPLE_RATE
    report("work", clips=len(clips), audio_seconds=round(seconds, 1), threads=arguments.threads)

    with ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        workers = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in SYSTEMS}

        def call(name: str, function, *operands):
            return workers[name].submit(function, *operands).result()

        for name in SYSTEMS:
            setup = call(name, open_system, name, arguments.folder.resolve(), arguments.threads)
            tokens = call(name, token_count, clips)  # This pass is also the warm-up.
            report("setup", system=name, **setup, tokens_per_audio_second=round(tokens / seconds, 2))

        entries = [(name, size) for name in SYSTEMS if name != "tachy" for size in arguments.batches]
        passes = {entry: [] for entry in [("tachy", None), *entries]}
        for _ in range(arguments.rounds):
            for (name, size), own in passes.items():
                own.append(call(name, timed_pass, clips, size))

        for (name, size), own in passes.items():
            agreed = agreement(passes["tachy", None][0].texts, own[0].texts)
            report("speed", system=name, batch=size, **speed(own, seconds), **agreed)
        report("memory", peak_gb={name: call(name, peak_gb) for name in SYSTEMS})


if __name__ == "__main__":
    main()
