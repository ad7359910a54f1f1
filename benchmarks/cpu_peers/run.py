"""tachy, onnx-asr and sherpa-onnx on the CPU, from host arrays to text, in one run.

    python benchmarks/cpu_peers/run.py FOLDER MANIFEST [--threads 2] [--seconds 60] [--precision int8] [--wer]

FOLDER is what export.py wrote. Each system has a process of its own, and only one works at a time.
In every round tachy makes a pass over the clips in each precision, and each peer one at each batch size.
"""

import argparse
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


def open_system(name: str, precision: str, folder: Path, threads: int) -> dict:
    global _system
    wall, cpu = time.perf_counter(), time.process_time()
    _system = SYSTEMS[name](folder, precision, threads)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return _system.versions | {"start_seconds": round(wall, 1), "start_cpu_seconds": round(cpu, 1)}


def timed_pass(clips: list, batch: int | None) -> Pass:
    wall, cpu = time.perf_counter(), time.process_time()
    texts = _system.texts(clips, batch)
    return Pass(time.perf_counter() - wall, time.process_time() - cpu, texts)


def peak_gb() -> float:
    return round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, 2)


def draw_clips(manifest: Path, seconds: float) -> tuple[list, list[str]]:
    """The samples and the references."""
    from tachy.audio import read_audio
    from tachy.batch.manifest import read_manifest

    entries = list(read_manifest(manifest))
    random.Random(0).shuffle(entries)
    clips, references = [], []
    while entries and sum(map(len, clips)) < seconds * SAMPLE_RATE:
        entry = entries.pop()
        clips.append(read_audio(entry.source))
        references.append(entry.text)
    return clips, references


def speed(passes: list[Pass], audio_seconds: float) -> dict:
    """Processor time suffers less from a busy machine than wall time does."""
    speeds = [round(audio_seconds / one.wall_seconds, 2) for one in passes]
    costs = [round(one.cpu_seconds / audio_seconds, 3) for one in passes]
    return {
        "times_real_time": round(statistics.median(speeds), 2),
        "rounds": speeds,
        "cpu_seconds_per_audio_second": statistics.median(costs),
        "cpu_rounds": costs,
    }


def wer_percent(references: list[str], texts: list[str]) -> float:
    from tachy.text.wer import choose_normalizer, count_errors

    return round(
        100 * count_errors(zip(references, texts, strict=True), choose_normalizer(references)).wer, 2
    )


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
    parser.add_argument("--precision", choices=["int8", "fp32"], default="int8", help="the peers'")
    parser.add_argument("--wer", action="store_true", help="also score the whole manifest, a clip at a time")
    arguments = parser.parse_args()
    # The workers inherit this, so that NumPy's threads are held to the same count.
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = str(arguments.threads)
    clips, _ = draw_clips(arguments.manifest, arguments.seconds)
    seconds = sum(map(len, clips)) / SAMPLE_RATE
    report("work", clips=len(clips), audio_seconds=round(seconds, 1), threads=arguments.threads)

    ours = [("tachy", precision) for precision in dict.fromkeys([arguments.precision, "fp32"])]
    peers = [(name, arguments.precision) for name in SYSTEMS if name != "tachy"]
    spawn, place = multiprocessing.get_context("spawn"), (arguments.folder.resolve(), arguments.threads)
    for system in ours:  # The first start fills the cache, and is not the one to measure.
        with ProcessPoolExecutor(1, spawn) as worker:
            worker.submit(open_system, *system, *place).result()

    with ExitStack() as stack:
        workers = {system: stack.enter_context(ProcessPoolExecutor(1, spawn)) for system in ours + peers}

        def call(system: tuple[str, str], function, *operands):
            return workers[system].submit(function, *operands).result()

        for system in workers:
            report("setup", system=system, **call(system, open_system, *system, *place))
            call(system, timed_pass, clips[:2], 1)

        passes = {(system, None): [] for system in ours}
        passes |= {(system, size): [] for system in peers for size in arguments.batches}
        for _ in range(arguments.rounds):
            for (system, size), own in passes.items():
                own.append(call(system, timed_pass, clips, size))
        for (system, size), own in passes.items():
            report("speed", system=system, batch=size, **speed(own, seconds))
        for system in workers:
            report("memory", system=system, peak_gb=call(system, peak_gb))

        if arguments.wer:
            clips, references = draw_clips(arguments.manifest, float("inf"))
            for system in [ours[0], *peers]:
                texts = call(system, timed_pass, clips, 1).texts
                report("wer", system=system, clips=len(clips), percent=wer_percent(references, texts))


if __name__ == "__main__":
    main()
