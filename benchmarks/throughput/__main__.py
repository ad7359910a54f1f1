"""From host audio to text with word times: throughput, latency, stages and peers, in one run on a GPU.

    python benchmarks/throughput MODEL MANIFEST [--long MANIFEST] [--file FILE] [--stages] [--peer]

MODEL is anything that tachy loads; --peer needs it to be a transformers folder or hub id. Run it twice:
the first run builds the plans, and only the second gives the start with cached plans.
"""

import argparse
import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import end_to_end

import tachy
from tachy.audio import SAMPLE_RATE, read_audio
from tachy.batch.manifest import read_manifest
from tachy_engines.options import EngineOptions


def repeated(manifest: Path, hours: float) -> tuple[list, list, list]:
    """Its recordings; and so many hours of them, shuffled, as files and as arrays."""
    files = [entry.source for entry in read_manifest(manifest)]
    with ThreadPoolExecutor() as pool:
        clips = list(pool.map(read_audio, files))
        order = list(range(len(clips))) * -int(-hours * 3600 * SAMPLE_RATE // sum(map(len, clips)))
        random.Random(0).shuffle(order)
        # Copies, or the repeats would come from the processor's cache.
        return clips, [files[index] for index in order], list(pool.map(lambda n: clips[n].copy(), order))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--hours", type=float, default=10, help="the clips are repeated to at least this")
    parser.add_argument("--long", type=Path, help="a manifest of long recordings, repeated likewise")
    parser.add_argument("--file", type=Path, help="one long recording, timed from its file to its text")
    parser.add_argument("--boost", action="store_true", help="also with a list of 1,000 phrases")
    parser.add_argument("--stages", action="store_true", help="also time each stage alone")
    parser.add_argument("--peer", action="store_true", help="also run transformers")
    parser.add_argument("--brief", action="store_true", help="only the throughput from arrays")
    parser.add_argument("--passes", type=int, default=3)
    parser.add_argument("--memory-gb", type=float)
    parser.add_argument("--batch-seconds", type=float)
    arguments = parser.parse_args()
    options = {"memory_gb": arguments.memory_gb, "batch_seconds": arguments.batch_seconds}

    end_to_end.PASSES = arguments.passes
    clips, files, arrays = repeated(arguments.manifest, arguments.hours)

    def report(name: str, figures: dict) -> None:
        print(json.dumps({"figure": name, **figures}), flush=True)

    with end_to_end.MemoryWatch() as memory:
        started = time.perf_counter()
        with tachy.load(arguments.model, "cuda", **options) as recognizer:
            report(
                "start", {"seconds": round(time.perf_counter() - started, 1), **end_to_end.setup(recognizer)}
            )
            rates = end_to_end.token_rate(recognizer, clips)
            if not arguments.brief:
                # First, so that a stall on a new length would show.
                report("one clip", end_to_end.latency(recognizer, clips) | rates)
            report("from arrays", end_to_end.throughput(recognizer, arrays) | rates)
            if arguments.long:
                recordings = repeated(arguments.long, arguments.hours)[2]
                report("long recordings", end_to_end.throughput(recognizer, recordings))
                del recordings
            if arguments.file:
                report("one file", end_to_end.one_file(recognizer, arguments.file))
            if not arguments.brief:
                report("from files", end_to_end.throughput(recognizer, files) | rates)
            if arguments.boost:
                phrases = end_to_end.phrases(1000)
                report("boosted", end_to_end.throughput(recognizer, arrays, boost=phrases))
            checkpoint = recognizer.checkpoint
    report("memory", {"peak_gb": round(memory.peak_bytes / 1e9, 2)})
    if arguments.stages:
        import stages

        report("stages", stages.measure(checkpoint, EngineOptions(**options), arrays))
    if arguments.peer:
        import transformers_peer

        report("transformers", transformers_peer.measure(arguments.model, checkpoint, arrays))


main()
