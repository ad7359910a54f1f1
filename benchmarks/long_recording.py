"""Time and peak memory for a manifest's clips joined into one file, and for that file ten times over.

    python benchmarks/long_recording.py MANIFEST --device cuda

It prints one line of JSON.
"""

import argparse
import json
import os
import tempfile
import threading
import time
from pathlib import Path

import soundfile

import tachy
from tachy.audio import SAMPLE_RATE, read_audio
from tachy.batch.manifest import read_manifest
from tachy_engines.checkpoints import DEFAULT_MODEL


def write_joined(path: Path, clips: list) -> Path:
    with soundfile.SoundFile(path, "w", SAMPLE_RATE, 1, "PCM_16") as file:
        for clip in clips:
            file.write(clip)
    return path


def resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def time_and_memory(recognizer: tachy.Recognizer, path: Path) -> dict:
    sizes, done = [resident_mb()], threading.Event()

    def watch() -> None:
        while not done.wait(0.01):
            sizes.append(resident_mb())

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    transcript = recognizer.transcribe(path)
    seconds = time.perf_counter() - start
    done.set()
    return {
        "audio_minutes": round(transcript.duration / 60, 1),
        "seconds": round(seconds, 3),
        "resident_mb_before": round(sizes[0]),
        "resident_mb_peak": round(max(sizes)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--clips", type=int, help="use only the first so many")
    options = parser.parse_args()
    clips = [read_audio(entry.source) for entry in read_manifest(options.manifest)[: options.clips]]
    with tachy.load(options.model, options.device) as recognizer, tempfile.TemporaryDirectory() as folder:
        once, tenfold = (
            time_and_memory(recognizer, write_joined(Path(folder, "long.wav"), clips * times))
            for times in (1, 10)
        )
    ratios = {
        "time_ratio": round(tenfold["seconds"] / once["seconds"], 2),
        "memory_ratio": round(tenfold["resident_mb_peak"] / once["resident_mb_peak"], 3),
    }
    print(json.dumps({"once": once, "ten_times": tenfold, **ratios}))


if __name__ == "__main__":
    main()
