"""How fast one process decodes audio, with `soundfile.read` on the same files as the yardstick.

    python benchmarks/audio_decoding.py --threads 1 16

The clips are the package's sample, padded to 7 s with noise at the level of a quiet room.
"""

import argparse
import io
import json
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import av
import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from tachy.audio import SAMPLE_RATE, ContainerDecoder, PcmDecoder, read_audio, sample_clip_path

CLIP_SECONDS = 7
TARGET = 10_000
"""Times real time, for FLAC files on 16 threads."""


def encode(samples: NDArray[np.float32], rate: int, container: str, codec: str) -> bytes:
    file = io.BytesIO()
    with av.open(file, "w", container, container_options={"cluster_time_limit": "100"}) as output:
        track = output.add_stream(codec, rate=rate, layout="mono")
        frame = av.AudioFrame.from_ndarray(soxr.resample(samples, SAMPLE_RATE, rate)[None], "fltp", "mono")
        frame.sample_rate, frame.pts = rate, 0
        output.mux([*track.encode(frame), *track.encode(None)])
    return file.getvalue()


def calls_a_second(call: Callable[[], object], threads: int, seconds: float) -> float:
    call()
    start = time.perf_counter()

    def repeat(_: int) -> int:
        count = 0
        while time.perf_counter() - start < seconds:
            call()
            count += 1
        return count

    with ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(repeat, range(threads))) / (time.perf_counter() - start)


def cpu_microseconds(call: Callable[[], object], repeats: int = 1000) -> float:
    call()
    start = time.process_time()
    for _ in range(repeats):
        call()
    return round((time.process_time() - start) / repeats * 1e6, 1)


def live_webm(data: bytes) -> None:
    decoder, step = ContainerDecoder(), len(data) // (10 * CLIP_SECONDS) + 1
    for start in range(0, len(data), step):
        decoder.feed(data[start : start + step])
    decoder.finish()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, os.cpu_count()])
    parser.add_argument("--seconds", type=float, default=1.0, help="for each measurement")
    arguments = parser.parse_args()

    clip = np.random.default_rng(0).normal(0, 0.002, CLIP_SECONDS * SAMPLE_RATE).astype(np.float32)
    speech = read_audio(sample_clip_path())
    clip[: len(speech)] += speech
    with tempfile.TemporaryDirectory() as folder:
        flac, wav, tiny = (Path(folder, name) for name in ("clip.flac", "clip.wav", "tiny.flac"))
        for path, samples in ((flac, clip), (wav, clip), (tiny, clip[:160])):
            soundfile.write(path, samples, SAMPLE_RATE, "PCM_16")
        cases: dict[str, Callable[[], object]] = {
            "flac file": partial(read_audio, flac),
            "flac file, soundfile.read": partial(soundfile.read, flac, dtype="float32"),
            "flac bytes": partial(read_audio, data := flac.read_bytes()),
            "flac bytes, soundfile.read": lambda: soundfile.read(io.BytesIO(data), dtype="float32"),
            "wav file": partial(read_audio, wav),
            "mp3 bytes, 44.1 kHz": partial(read_audio, encode(clip, 44_100, "mp3", "libmp3lame")),
            "opus bytes": partial(read_audio, encode(clip, 48_000, "ogg", "libopus")),
        }
        speeds = {
            name: {
                threads: round(CLIP_SECONDS * calls_a_second(call, threads, arguments.seconds))
                for threads in arguments.threads
            }
            for name, call in cases.items()
        }
        webm = encode(clip, 48_000, "webm", "libopus")
        costs = {
            # Nearly all of this is the fixed cost of a file, so it bounds the time that the GIL is held.
            "10 ms flac file": cpu_microseconds(partial(read_audio, tiny)),
            "10 ms flac bytes": cpu_microseconds(partial(read_audio, tiny.read_bytes())),
            "7 s flac file": cpu_microseconds(cases["flac file"], 100),
            "live 100 ms, s16 16 kHz": cpu_microseconds(partial(PcmDecoder().feed, bytes(3200))),
            "live 100 ms, mulaw 8 kHz": cpu_microseconds(partial(PcmDecoder("mulaw", 8000).feed, bytes(800))),
            "live 100 ms, webm": round(cpu_microseconds(partial(live_webm, webm), 5) / (10 * CLIP_SECONDS)),
        }
    print(
        json.dumps({"cores": os.cpu_count(), "times_real_time": speeds, "cpu_microseconds": costs}, indent=1)
    )
    if (speed := speeds["flac file"].get(16)) is not None and speed < TARGET:
        raise SystemExit(f"FLAC files on 16 threads: {speed:,} times real time, short of {TARGET:,}.")


if __name__ == "__main__":
    main()
