"""Short files decoded in other processes. Threads that share one GIL cannot keep up with a large GPU."""

import logging
import os
import pickle
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from itertools import count
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

import numpy as np

from tachy.audio import AudioReader, Excerpt
from tachy.audio.silence import mean_square
from tachy_engines.backend import Samples

log = logging.getLogger("tachy")

FILES_AT_ONCE = 8
"""One message and one read carry this many, so that the GIL changes hands seldom."""
FILES_BEFORE_PROCESSES = 32
"""Fewer are done before a process could start."""

File = str | os.PathLike[str] | Excerpt
Opener = Callable[[File], AudioReader]


class Decoded(NamedTuple):
    samples: Samples
    power: float


class _Task(NamedTuple):
    file: File
    opener: Opener
    future: Future[Decoded | None]


class DecoderPool:
    """It takes only the plain case. For a file that is long, damaged or unreadable the answer is None, and
    the caller decodes it in the usual way, which knows what to say."""

    def __init__(self, processes: int, max_samples: int) -> None:
        self.ready = False
        """Whether any process has started."""
        self.capacity = max(1, 3 * processes * FILES_AT_ONCE)
        """So many files under way keep every process busy."""
        self._processes, self._max_samples = processes, max_samples
        self._offers = count(1)
        self._lock, self._closed = threading.Lock(), False
        self._tasks: SimpleQueue[_Task | None] = SimpleQueue()

    def offer(self, file: File, opener: Opener) -> Future[Decoded | None] | None:
        """None until enough files have come to start the processes, and one of them is ready."""
        if next(self._offers) == FILES_BEFORE_PROCESSES:
            self.start()
        return self.submit(file, opener) if self.ready else None

    def start(self) -> None:
        for _ in range(self._processes):
            threading.Thread(target=self._tend, name="tachy-decoder", daemon=True).start()

    def submit(self, file: File, opener: Opener) -> Future[Decoded | None]:
        # The working directory may have changed since the processes started.
        path = os.path.join(os.getcwd(), file.path if isinstance(file, Excerpt) else file)  # noqa: PTH109, PTH118
        task = _Task(replace(file, path=path) if isinstance(file, Excerpt) else path, opener, Future())
        with self._lock:
            if self._closed:
                task.future.set_result(None)
            else:
                self._tasks.put(task)
        return task.future

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._tasks.put(None)

    def _tend(self) -> None:
        ours, theirs = socket.socketpair()
        command = [sys.executable, "-P", "-m", __name__, str(self._max_samples)]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
        process = None
        with ours:
            with theirs, suppress(OSError):
                # In its own session, so that Ctrl-C reaches only us. It ends when its socket does.
                process = subprocess.Popen(
                    command,
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    env=environment,
                    start_new_session=True,
                )
            if ours.recv(1):
                self.ready = True
                while tasks := self._next_tasks():
                    for task, decoded in zip(tasks, _exchange(ours, tasks), strict=True):
                        if task.future.set_running_or_notify_cancel():
                            task.future.set_result(decoded)
                    del tasks, decoded
        if process:
            process.wait()

    def _next_tasks(self) -> list[_Task]:
        tasks: list[_Task] = []
        with suppress(Empty):
            while len(tasks) < FILES_AT_ONCE:
                if (task := self._tasks.get(block=not tasks)) is None:
                    self._tasks.put(None)
                    break
                tasks.append(task)
        return tasks


def _exchange(link: socket.socket, tasks: list[_Task]) -> list[Decoded | None]:
    try:
        _send(link, [(task.file, task.opener) for task in tasks])
        found = _receive(link)
        samples = np.empty(sum(length for length, _ in filter(None, found)), np.float32)
        _fill(link, samples.data.cast("B"))
    except (OSError, EOFError):
        log.debug("A decoding process has ended", exc_info=True)
        return [None] * len(tasks)
    results: list[Decoded | None] = []
    for length, power in (entry or (0, 0.0) for entry in found):
        results.append(Decoded(samples[:length], power) if length else None)
        samples = samples[length:]
    return results


def _send(link: socket.socket, message: object) -> None:
    data = pickle.dumps(message)
    link.sendall(len(data).to_bytes(4) + data)


def _receive(link: socket.socket) -> Any:
    size = int.from_bytes(_fill(link, memoryview(bytearray(4))))
    return pickle.loads(_fill(link, memoryview(bytearray(size))))


def _fill(link: socket.socket, buffer: memoryview) -> memoryview:
    rest = buffer
    while len(rest):
        if not (received := link.recv_into(rest, 0, socket.MSG_WAITALL)):
            raise EOFError
        rest = rest[received:]
    return buffer


def _decode(file: File, opener: Opener, max_samples: int) -> Samples | None:
    # A pipe can be read only once, and /dev/fd/3 is another file here.
    path = os.fspath(file.path if isinstance(file, Excerpt) else file)
    blocks = []
    with suppress(Exception):
        if path.startswith(("/dev/fd/", "/dev/std", "/proc/")) or not os.path.isfile(path):  # noqa: PTH113
            return None
        with opener(file) as audio:
            for block in audio:
                if audio.samples > max_samples:
                    return None
                blocks.append(block)
        if blocks and not audio.warnings:
            return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
    return None


def _serve(link: socket.socket, max_samples: int) -> None:
    with suppress(OSError, EOFError):
        link.sendall(b"!")
        while True:
            clips = [_decode(file, opener, max_samples) for file, opener in _receive(link)]
            _send(link, [None if clip is None else (len(clip), mean_square(clip)) for clip in clips])
            for clip in clips:
                if clip is not None:
                    link.sendall(clip.data)


if __name__ == "__main__":
    _serve(socket.socket(fileno=0), int(sys.argv[1]))
