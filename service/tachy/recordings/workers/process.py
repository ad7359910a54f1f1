"""One worker, as its owner sees it."""

import os
import pickle
import socket
import subprocess
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue

import numpy as np

from tachy.audio import AudioSource
from tachy.recordings.job import Job
from tachy.recordings.workers.shared_audio import SharedArray, SharedAudio
from tachy.recordings.workers.wire import Answer, Order, Setup
from tachy.scheduler.remote.host import Host
from tachy.scheduler.remote.wire import SAMPLE_BYTES
from tachy.system.processes import receive_frame, send_frame, socket_pair, start_module
from tachy_engines.backend import Samples

IDLE_SECONDS = 30.0
"""After so long without a recording, the shared memory's pages go back to the system."""
ONE_BLAS_THREAD = {"OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


@dataclass(eq=False)
class Task:
    number: int
    job: Job
    source: AudioSource
    load: int
    place: SharedArray | None = None


class WorkerProcess:
    """A thread of its own copies its arrays. `assign` and `remove` need the pool's lock."""

    def __init__(self, host: Host, worker_id: int, options: bytes) -> None:
        self.ready = False
        self.tasks: dict[int, Task] = {}
        self.load = 0
        self._originals: dict[int, Samples] = {}
        self._host, self._worker_id = host, worker_id
        self._outbox: SimpleQueue[Task | Order | None] = SimpleQueue()
        with ExitStack() as theirs, ExitStack() as ours:
            memory = SharedAudio.create_file()
            theirs.callback(os.close, memory)
            self._shared = SharedAudio(memory, owner=True)
            self._link, link = _pair(ours, theirs)
            our_clips, clips = _pair(ours, theirs)
            descriptors = clips.fileno(), host.counters.descriptor, memory
            # In its own session, so that Ctrl-C reaches only us. It ends when its socket does.
            self.process = start_module(
                "tachy.recordings.workers.main",
                link.fileno(),
                os.environ | ONE_BLAS_THREAD,
                pass_fds=(link.fileno(), *descriptors),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                start_new_session=True,
            )
            ours.pop_all()
        host.attach(our_clips, worker_id, self._samples_at)
        setup = Setup(worker_id, *descriptors, options)
        self._sender = threading.Thread(target=self._send, args=[setup], name="tachy-to-worker", daemon=True)
        self._sender.start()

    def assign(self, task: Task) -> bool:
        """False if its array has no room here now."""
        if isinstance(task.source, np.ndarray):
            task.place = self._shared.reserve(task.source)
            if task.place is None:
                return False
            if task.source.dtype == np.float32 and task.source.ndim == 1:
                self._originals[task.place.offset // SAMPLE_BYTES] = np.asarray(task.source)
        self.tasks[task.number] = task
        self.load += task.load
        self._outbox.put(task)
        return True

    def withdraw(self, number: int) -> None:
        if number in self.tasks:
            self._outbox.put(Order(number, None))

    def remove(self, number: int) -> Task:
        """Once it is answered: until then the worker may read its array."""
        task = self.tasks.pop(number)
        self.load -= task.load
        if task.place:
            self._originals.pop(task.place.offset // SAMPLE_BYTES, None)
            self._shared.release(task.place)
        return task

    def receive(self) -> list[Answer]:
        """Raises OSError when the process has ended."""
        return receive_frame(self._link)[0]

    def close(self) -> int:
        """Its exit status. Its queued clips are dropped."""
        self.process.kill()
        status = self.process.wait()
        self._outbox.put(None)
        self._sender.join()
        self._link.close()
        self._host.detach(self._worker_id)
        self._host.counters.clear(self._worker_id)
        return status

    def _samples_at(self, place: int, count: int) -> Samples:
        """The caller's own, where it has them: NumPy's large pages are packed into a batch twice as fast."""
        for first, original in self._originals.copy().items():
            if first <= place <= first + len(original) - count:
                return original[place - first : place - first + count]
        return self._shared.samples[place : place + count]

    def _send(self, setup: Setup) -> None:
        try:
            with suppress(OSError):
                send_frame(self._link, [setup])
                while item := self._next():
                    send_frame(self._link, [self._order(item) if isinstance(item, Task) else item])
                    del item  # It holds the caller's array.
        finally:
            self.process.kill()  # Or a fault here would leave its recordings waiting for ever.

    def _next(self) -> Task | Order | None:
        while True:
            with suppress(Empty):
                return self._outbox.get(timeout=IDLE_SECONDS)
            if not self.tasks:
                self._shared.give_back_pages()
                return self._outbox.get()

    def _order(self, task: Task) -> Order:
        """An empty recording is one that the worker turns down."""
        if task.job.outcome is None:
            with suppress(Exception):  # Not every value that passes for an option can be pickled.
                if task.place:
                    self._shared.view(task.place)[...] = task.source
                return Order(task.number, pickle.dumps((task.place or task.source, task.job.request.options)))
        return Order(task.number, b"")


def _pair(ours: ExitStack, theirs: ExitStack) -> tuple[socket.socket, socket.socket]:
    near, far = socket_pair()
    return ours.enter_context(near), theirs.enter_context(far)
