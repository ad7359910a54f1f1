"""What the server benchmarks share: a server on loopback, audio to send, and client processes."""

import argparse
import asyncio
import io
import json
import multiprocessing
import os
import re
import resource
import signal
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import numpy as np
import soundfile
import uvloop

from tachy.audio import SAMPLE_RATE, read_audio
from tachy.system.threads import usable_cores

TRANSCRIPTIONS = "/v1/audio/transcriptions"
FORM_HEADERS = {"content-type": "multipart/form-data; boundary=tachy-benchmark-0123456789abcdef"}
_BOUNDARY = FORM_HEADERS["content-type"].partition("=")[2].encode()
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Recording(NamedTuple):
    data: bytes
    seconds: float


def argument_parser(description: str, limit_seconds: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description,
        epilog="Other arguments go to `tachy serve`.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("manifest", type=Path, help="the clips to send")
    parser.add_argument("--model", default="tiny", help="as for tachy serve; tiny is a small seeded model")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--url", type=_loopback, help="use this running server, and start none")
    parser.add_argument("--clients", type=int, default=min(8, max(2, usable_cores() // 3)), help="processes")
    parser.add_argument("--start-limit", type=int, default=400, help="seconds for the server to be ready")
    parser.add_argument("--limit", type=int, default=limit_seconds, help="seconds for all that follows")
    return parser


def _loopback(url: str) -> str:
    if urlsplit(url).hostname not in ("127.0.0.1", "localhost", "::1"):
        raise argparse.ArgumentTypeError("the load goes to loopback only")
    return url.rstrip("/")


def recordings(manifest: Path) -> list[Recording]:
    lines = [json.loads(line) for line in manifest.read_text().splitlines() if line.strip()]
    paths = [manifest.parent / line["audio_filepath"] for line in lines]
    return [Recording(path.read_bytes(), soundfile.info(path).duration) for path in paths]


def speech(clips: Sequence[Recording], seconds: float) -> np.ndarray:
    """The clips end to end, as 16-bit samples."""
    enough = int(np.searchsorted(np.cumsum([clip.seconds for clip in clips]), seconds)) + 1
    joined = np.concatenate([read_audio(clip.data) for clip in clips[:enough]])
    return (np.resize(joined, round(seconds * SAMPLE_RATE)).clip(-1, 1) * 32767).astype("<i2")


def wav(samples: np.ndarray) -> bytes:
    file = io.BytesIO()
    soundfile.write(file, samples, SAMPLE_RATE, "PCM_16", format="WAV")
    return file.getvalue()


def form(audio: bytes, **fields: str) -> bytes:
    """Encoded once, so that the clients spend little on each request."""
    parts = [(f'name="{name}"', value.encode()) for name, value in {"model": "whisper-1", **fields}.items()]
    parts.append(('name="file"; filename="audio"\r\nContent-Type: application/octet-stream', audio))
    start = b"--" + _BOUNDARY + b"\r\nContent-Disposition: form-data; "
    return b"".join(start + head.encode() + b"\r\n\r\n" + body + b"\r\n" for head, body in parts) + (
        b"--" + _BOUNDARY + b"--\r\n"
    )


def percentiles_ms(seconds: Sequence[float]) -> dict[str, float | None]:
    shares = {"p50_ms": 50, "p99_ms": 99, "max_ms": 100}
    return {
        name: round(1000 * float(np.percentile(seconds, share)), 2) if len(seconds) else None
        for name, share in shares.items()
    }


def get(url: str) -> str:
    with _DIRECT.open(url, timeout=30) as reply:
        return reply.read().decode()


def metrics(url: str) -> dict[str, float]:
    pairs = (line.rpartition(" ") for line in get(f"{url}/metrics").splitlines() if line[0] != "#")
    return {name: float(value) for name, _, value in pairs}


def cpu_seconds(figures: dict[str, float]) -> dict[str, float]:
    return _by_process(figures, "process_cpu_seconds_total")


def memory_bytes(figures: dict[str, float]) -> dict[str, float]:
    return _by_process(figures, "process_resident_memory_bytes")


def _by_process(figures: dict[str, float], metric: str) -> dict[str, float]:
    """A server without workers has only `main`."""
    labelled = f"tachy_{metric}{{"
    named = {name.split('"')[1]: value for name, value in figures.items() if name.startswith(labelled)}
    return named or {"main": figures[metric]}


async def server_cores(url: str, begin: float, end: float) -> dict[str, float]:
    """How busy each of the server's processes is between two moments. Near 1, its GIL is the limit."""
    readings = []
    for moment in (begin, end):
        await sleep_until(moment)
        readings.append(cpu_seconds(await asyncio.to_thread(metrics, url)))
    before, after = readings
    return {name: round((after[name] - before.get(name, 0)) / (end - begin), 2) for name in sorted(after)}


def description(url: str, options: argparse.Namespace) -> dict[str, Any]:
    return {
        "model": json.loads(get(f"{url}/v1/models"))["data"][0]["id"],
        "devices": json.loads(get(f"{url}/health"))["devices"],
        "cores": usable_cores(),
        "server_processes": len(cpu_seconds(metrics(url))),
        "client_processes": options.clients,
    }


@contextmanager
def server(options: argparse.Namespace, arguments: Sequence[str]) -> Iterator[str]:
    """The URL of a ready server. Past the time limits everything is stopped."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    signal.signal(signal.SIGALRM, lambda *_: sys.exit("The benchmark ran past its time limit."))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("The benchmark was stopped."))
    signal.alarm(options.start_limit)
    if options.url:
        signal.alarm(options.limit)
        yield options.url
        return
    with tempfile.TemporaryDirectory() as folder:
        model = _tiny_model(Path(folder) / "tiny") if options.model == "tiny" else options.model
        command = ["-m", "tachy.cli", "serve", "--port", "0", "--model", model, "--device", options.device]
        with process([*command, *arguments], Path(folder) / "log") as (url, _):
            signal.alarm(options.limit)
            yield url


@contextmanager
def process(arguments: Sequence[str], log_path: Path) -> Iterator[tuple[str, int]]:
    """A server's URL and process id. `arguments` are Python's."""
    with log_path.open("w") as log:
        child = subprocess.Popen([sys.executable, *arguments], stdout=log, stderr=log)
    try:
        while not (ready := re.search(r"Ready at (\S+)", log_path.read_text())):
            if child.poll() is not None:
                sys.exit("The server did not start.")
            time.sleep(0.1)
        yield ready[1], child.pid
    finally:
        child.terminate()
        try:
            child.wait(3)
        except subprocess.TimeoutExpired:
            child.kill()
            child.wait()
        remarks = [line for line in log_path.read_text().splitlines() if not line.startswith("request_id=")]
        print(*remarks[-40:], sep="\n", file=sys.stderr)


def _tiny_model(folder: Path) -> str:
    """Cache-aware, so that it serves every benchmark."""
    sys.path.append(str(Path(__file__).resolve().parents[1] / "scripts"))
    from seeding.shapes import PUBLISHED_SHAPES
    from seeding.weights import seeded_checkpoint
    from tachy_engines.checkpoints.folder import save_folder

    shape = PUBLISHED_SHAPES["nemotron-speech-streaming-en-0.6b"]
    encoder = replace(
        shape.encoder, layers=2, width=32, heads=2, feed_forward_width=64, subsampling_channels=8
    )
    head = replace(
        shape.head, blank=128, predictor_width=32, predictor_layers=1, joint_width=32, max_symbols=2
    )
    save_folder(seeded_checkpoint(replace(shape, encoder=encoder, head=head), 0), folder)
    return str(folder)


def in_processes(count: int, client: Callable[[int], Awaitable[Any]]) -> list[Any]:
    """What `client(index)` returns in each of `count` forked processes."""

    def run(index: int, results: Any) -> None:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(seconds_left + 1)
        results.send(uvloop.run(client(index)))
        os._exit(0)

    seconds_left = int(signal.getitimer(signal.ITIMER_REAL)[0])
    context = multiprocessing.get_context("fork")
    children, pipes = [], []
    try:
        for index in range(count):
            reading, writing = context.Pipe(duplex=False)
            children.append(context.Process(target=run, args=(index, writing), daemon=True))
            children[-1].start()
            writing.close()
            pipes.append(reading)
        return [pipe.recv() for pipe in pipes]
    finally:
        for child in children:
            child.kill()
            child.join()


async def sleep_until(moment: float) -> None:
    """`time.monotonic` is one clock for all of a machine's processes."""
    while (seconds := moment - time.monotonic()) > 0:
        await asyncio.sleep(max(seconds, 0.001))
