"""What the server itself spends on an upload and on a live message, with a device that takes no time.

    python benchmarks/server_cost.py MANIFEST

The figures are processor time by thread, system calls included, on Linux. `loop` is the event loop, which
has all of the HTTP and WebSocket work. `others` decode audio, batch it and spell words.
"""

import json
import logging
import signal
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import server_rig as rig
from server_http import closed_loop
from server_streams import chunked, hold

CHUNK_MS = 80


def serve() -> None:
    from host_cost import CONFIG, VOCABULARY, InstantBackend
    from tachy.api import server
    from tachy.api.settings import read_settings
    from tachy.recognizer import Recognizer
    from tachy.scheduler import Scheduler
    from tachy_engines.checkpoints.checkpoint import Checkpoint

    logging.basicConfig(level=logging.INFO, format="%(message)s")
    checkpoint, slots = Checkpoint("instant", CONFIG, {}, VOCABULARY, ""), 4096
    server.serve(
        read_settings(port=0),
        lambda: Recognizer(checkpoint, Scheduler([lambda: InstantBackend(slots)]), slots),
    )


def thread_seconds(pid: int) -> tuple[float, float]:
    tasks = Path(f"/proc/{pid}/task").iterdir()
    seconds = {int(task.name): int((task / "schedstat").read_text().split()[0]) / 1e9 for task in tasks}
    return seconds.pop(pid), sum(seconds.values())


def cost(url: str, pid: int, counter: str, unit: float, load: Callable[[], Any]) -> dict[str, float]:
    """Microseconds for each `unit` that the metric `counter` rises by."""
    before = (*thread_seconds(pid), rig.metrics(url).get(counter, 0))
    load()
    after = (*thread_seconds(pid), rig.metrics(url)[counter])
    loop, others, amount = (now - then for now, then in zip(after, before, strict=True))
    count = amount / unit
    return {
        "count": round(count),
        "loop_us": round(1e6 * loop / count, 1),
        "others_us": round(1e6 * others / count, 1),
    }


def main() -> None:
    clips = rig.recordings(Path(sys.argv[1]))
    forms = [rig.Recording(rig.form(clip.data), clip.seconds) for clip in clips]
    chunks = chunked(rig.speech(clips, 10), CHUNK_MS)
    uploads = f'tachy_requests_total{{route="{rig.TRANSCRIPTIONS}",status="200"}}'
    live = 'tachy_audio_seconds_total{mode="live"}'
    signal.signal(signal.SIGALRM, lambda *_: sys.exit("The benchmark ran past its time limit."))
    signal.alarm(90)
    with (
        tempfile.TemporaryDirectory() as folder,
        rig.process([__file__, "--serve"], Path(folder) / "log") as (url, pid),
    ):
        report = {
            "upload": cost(url, pid, uploads, 1, lambda: closed_loop(url, forms, 64, 1, 4, 0)),
            "message": cost(url, pid, live, CHUNK_MS / 1000, lambda: hold(url, chunks, 300, 1, 6)),
        }
    print(json.dumps(report))


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1] in ("-h", "--help"):
        sys.exit(__doc__)
    serve() if sys.argv[1] == "--serve" else main()
