"""A worker, as the main process sees it."""

import asyncio
import os
import signal
import socket
import subprocess
from collections.abc import AsyncIterator
from contextlib import suppress
from multiprocessing import Pipe
from typing import Any

from tachy.api.settings import ServerSettings
from tachy.scheduler.remote.counters import SharedCounters
from tachy.server.control import Assignment, Control
from tachy.system.processes import socket_pair, start_module

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
EXIT_SECONDS = 5
DEFAULT_VARIABLES = {
    # The workers are the parallelism: a pool of BLAS threads in each would only spin.
    "OPENBLAS_NUM_THREADS": "1",
    # With an arena for each reader thread, glibc keeps a clip's worth of memory in every one.
    "MALLOC_ARENA_MAX": "2",
}


class WorkerHandle:
    def __init__(
        self,
        settings: ServerSettings,
        worker_id: int,
        listeners: list[socket.socket],
        counters: SharedCounters,
    ) -> None:
        self.ready = False
        self.snapshot = b""
        """Its latest metrics."""
        self.control, its_control = Pipe()
        self.link, its_link = socket_pair()
        descriptors = listeners[worker_id].fileno(), its_link.fileno(), counters.descriptor
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            with its_control, its_link:
                self.process = start_module(
                    "tachy.server.worker",
                    its_control.fileno(),
                    {**DEFAULT_VARIABLES, **os.environ},
                    stdin=subprocess.DEVNULL,
                    pass_fds=(its_control.fileno(), *descriptors),
                )
                self.control.send(Assignment(settings, worker_id, len(listeners), *descriptors))
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def send(self, kind: Control, value: object = None) -> None:
        with suppress(OSError):  # Its end shows when its connection is next read.
            self.control.send((kind, value))

    async def messages(self) -> AsyncIterator[tuple[Control, Any]]:
        """Until the worker ends."""
        loop, readable, descriptor = asyncio.get_running_loop(), asyncio.Event(), self.control.fileno()
        loop.add_reader(descriptor, readable.set)
        try:
            with suppress(EOFError, OSError):
                while await readable.wait():
                    readable.clear()
                    if self.control.poll():
                        yield self.control.recv()
        finally:
            loop.remove_reader(descriptor)

    def reap(self) -> int:
        """Its exit status."""
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(EXIT_SECONDS)
        self.process.kill()
        self.control.close()
        return self.process.wait()
