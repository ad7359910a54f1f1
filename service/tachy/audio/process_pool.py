"""Short files decoded in other processes. Threads that share one GIL cannot keep up with a large GPU."""

import logging
import os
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
from typing import NamedTuple

import numpy as np

from tachy.audio import SAMPLE_RATE, AudioLimits, AudioReader, Excerpt
from tachy.audio.silence import mean_square
from tachy.system.processes import receive_frame, send_frame, socket_pair, start_module
from tachy_engines.backend import Samples

log = logging.getLogger("tachy")

FILES_AT_ONCE = 8
"""One message and one read carry this many, so that the GIL changes hands seldom."""
FILES_BEFORE_PROCESSES = 32
"""Fewer are done before a process could start."""

File = str | os.PathLike[str] | Excerpt
Opener = Callable[[File], AudioReader]


def absolute(file: File) -> str | Excerpt:
    """The working directory may have changed since another process started."""
    path = os.fspath(file.path if isinstance(file, Excerpt) else file)
    if not os.path.isabs(path):  # noqa: PTH117
        path = os.path.join(os.getcwd(), path)  # noqa: PTH109, PTH118
    return replace(file, path=path) if isinstance(file, Excerpt) else path


def opens_anywhere(file: File) -> bool:
    """A pipe can be read only once, and /dev/fd/3 is another file in another process."""
    path = os.fspath(file.path if isinstance(file, Excerpt) else file)
    own = os.path.normpath(path).startswith(("/dev/fd/", "/dev/std", "/proc/"))
    return not own and os.path.isfile(path)  # noqa: PTH113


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
        task = _Task(absolute(file), opener, Future())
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
        """One process's thread. If the process dies, the files in hand are turned down and another starts."""
        decoder = _DecodingProcess(self._max_samples)
        if not decoder.started:
            decoder.close()
            return
        self.ready = True
        while tasks := self._next_tasks():
            try:
                _answer(tasks, decoder.decode(tasks))
            except OSError:
                _answer(tasks, [None] * len(tasks))
                log.warning("A decoding process has ended with status %s. Starting another.", decoder.close())
                decoder = _DecodingProcess(self._max_samples)
            del tasks  # Their futures hold the samples.
        decoder.close()

    def _next_tasks(self) -> list[_Task]:
        tasks: list[_Task] = []
        with suppress(Empty):
            while len(tasks) < FILES_AT_ONCE:
                if (task := self._tasks.get(block=not tasks)) is None:
                    self._tasks.put(None)
                    break
                tasks.append(task)
        return tasks


class _DecodingProcess:
    def __init__(self, max_samples: int) -> None:
        self._link: socket.socket | None = None
        self._process = None
        self.started = False
        with suppress(OSError):
            self._link, theirs = socket_pair()
            with theirs:
                # In its own session, so that Ctrl-C reaches only us. It ends when its socket does.
                self._process = start_module(
                    __name__,
                    max_samples,
                    os.environ | {"OPENBLAS_NUM_THREADS": "1"},
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    start_new_session=True,
                )
            receive_frame(self._link)
            self.started = True

    def decode(self, tasks: list[_Task]) -> list[Decoded | None]:
        if self._link is None:
            raise ConnectionError
        send_frame(self._link, [(task.file, task.opener) for task in tasks])
        found, samples = receive_frame(self._link)
        results: list[Decoded | None] = []
        for length, power in found:
            results.append(Decoded(samples[:length], power) if length else None)
            samples = samples[length:]
        return results

    def close(self) -> int | None:
        """Its exit status."""
        if self._link:
            self._link.close()
        return self._process.wait() if self._process else None


def _answer(tasks: list[_Task], results: list[Decoded | None]) -> None:
    for task, decoded in zip(tasks, results, strict=True):
        if task.future.set_running_or_notify_cancel():
            task.future.set_result(decoded)


def _decode(file: File, opener: Opener, max_samples: int) -> Samples | None:
    blocks = []
    with suppress(Exception):
        if not opens_anywhere(file):
            return None
        with opener(file) as audio:
            audio.on_length = AudioLimits(2 * max_samples / SAMPLE_RATE).check_seconds  # It is rough.
            for block in audio:
                if audio.samples > max_samples:
                    return None
                blocks.append(block)
        if blocks and not audio.warnings:
            return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
    return None


def _serve(link: socket.socket, max_samples: int) -> None:
    with suppress(OSError):
        send_frame(link, [])
        while True:
            clips = [_decode(file, opener, max_samples) for file, opener in receive_frame(link)[0]]
            found = [(0, 0.0) if clip is None else (len(clip), mean_square(clip)) for clip in clips]
            send_frame(link, found, [clip.data.cast("B") for clip in clips if clip is not None])


if __name__ == "__main__":
    _serve(socket.socket(fileno=0), int(sys.argv[1]))
