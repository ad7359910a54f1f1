"""What the server itself spends on an upload and on a live message, with a device that takes no time.

    python benchmarks/server_cost.py MANIFEST [--workers 2]

The figures are processor time by thread, system calls included, on Linux. `loop` is the event loop, which
has all of the HTTP and WebSocket work. `others` decode audio, batch it and spell words. With several workers,
those are their sums, and `main` is the process that holds the device.
"""

import argparse
import json
import logging
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import psutil

import server_rig as rig
from server_http import closed_loop
from server_streams import chunked, hold

CHUNK_MS = 80


def serve(workers: int) -> None:
    from host_cost import CONFIG, VOCABULARY, InstantBackend
    from tachy.api.settings import read_settings
    from tachy.recognizer import Recognizer
    from tachy.scheduler import Scheduler
    from tachy.server import single, supervisor
    from tachy_engines.checkpoints.checkpoint import Checkpoint

    logging.basicConfig(level=logging.INFO, format="%(message)s")
    checkpoint, slots = Checkpoint("instant", CONFIG, {}, VOCABULARY, ""), 4096
    run = single.serve if workers == 1 else partial(supervisor.serve, workers=workers)
    run(
        read_settings(port=0),
        lambda: Recognizer(checkpoint, Scheduler([lambda: InstantBackend(slots)]), slots),
    )


def thread_seconds(pid: int) -> tuple[float, float]:
    tasks = Path(f"/proc/{pid}/task").iterdir()
    seconds = {int(task.name): int((task / "schedstat").read_text().split()[0]) / 1e9 for task in tasks}
    return seconds.pop(pid), sum(seconds.values())


def server_seconds(pid: int) -> dict[str, float]:
    workers = [child.pid for child in psutil.Process(pid).children()]
    loop, others = map(sum, zip(*map(thread_seconds, workers or [pid]), strict=True))
    return {"loop": loop, "others": others} | ({"main": sum(thread_seconds(pid))} if workers else {})


def cost(url: str, pid: int, counter: str, unit: float, load: Callable[[], Any]) -> dict[str, float]:
    """Microseconds for each `unit` that the metric `counter` rises by."""
    before, amount = server_seconds(pid), rig.metrics(url).get(counter, 0)
    load()
    after = server_seconds(pid)
    time.sleep(1)  # Until every worker has pushed its metrics.
    count = (rig.metrics(url)[counter] - amount) / unit
    spent = {f"{name}_us": round(1e6 * (after[name] - before[name]) / count, 1) for name in after}
    return {"count": round(count), **spent}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--workers", type=int, default=1)
    options = parser.parse_args()
    clips = rig.recordings(options.manifest)
    forms = [rig.Recording(rig.form(clip.data), clip.seconds) for clip in clips]
    chunks = chunked(rig.speech(clips, 10), CHUNK_MS)
    uploads = f'tachy_requests_total{{route="{rig.TRANSCRIPTIONS}",status="200"}}'
    live = 'tachy_audio_seconds_total{mode="live"}'
    one_client = argparse.Namespace(clients=1, chunk_ms=CHUNK_MS, windows=False)
    signal.signal(signal.SIGALRM, lambda *_: sys.exit("The benchmark ran past its time limit."))
    signal.alarm(90)
    with (
        tempfile.TemporaryDirectory() as folder,
        rig.process([__file__, "--serve", str(options.workers)], Path(folder) / "log") as (url, pid),
    ):
        report = {
            "upload": cost(url, pid, uploads, 1, lambda: closed_loop(url, forms, 64, 1, 4, 0)),
            "message": cost(url, pid, live, CHUNK_MS / 1000, lambda: hold(url, chunks, 300, 6, one_client)),
        }
    print(json.dumps(report))


if __name__ == "__main__":
    serve(int(sys.argv[2])) if sys.argv[1:2] == ["--serve"] else main()
