"""A worker: the app, over a recognizer whose model is in the main process.

It starts with SIGINT and SIGTERM blocked. They often go to a whole group, and the main process decides.
"""

import asyncio
import io
import os
import socket
import sys
import threading
import time
from collections import deque
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection

from prometheus_client.registry import Collector

from tachy.api.peers import Peers
from tachy.scheduler.remote.counters import Count, HostValue, SharedCounters, SharedQuota
from tachy.server.control import Assignment, Control
from tachy.server.metrics import PUSH_SECONDS, Total, snapshot
from tachy.server.remote_recognizer import remote_recognizer
from tachy.server.single import Server, tune_interpreter
from tachy.system.logs import log_to_stderr

ORPHANED = 1
OBJECTS_BETWEEN_COLLECTIONS = 4000
"""Fewer than in a lone process: every worker holds its own garbage, and a pause here stops no device."""


class WorkerPeers(Peers):
    def __init__(self, control: Connection, counters: SharedCounters, worker_id: int) -> None:
        self.is_replacement = bool(counters[HostValue.READY])
        self._control, self._counters, self._worker_id = control, counters, worker_id
        self._sending = threading.Lock()
        self._scrapes: deque[Future[list[bytes]]] = deque()

    @property
    def ready(self) -> bool:
        return bool(self._counters[HostValue.READY])

    async def metrics(self, own: Collector) -> Collector:
        self._scrapes.append(answer := Future[list[bytes]]())
        self.send(Control.SCRAPE, own)
        return Total(await asyncio.wrap_future(answer))

    def send(self, kind: Control, own: Collector | None = None) -> None:
        # Taken under the lock, so that an older snapshot never follows a newer one.
        with self._sending, suppress(OSError):
            self._control.send((kind, own and snapshot(own, f"worker-{self._worker_id}")))

    def push_metrics(self, own: Collector) -> None:
        """On a thread of its own."""
        while True:
            self.send(Control.SNAPSHOT, own)
            time.sleep(PUSH_SECONDS)

    def receive(self, server: "WorkerServer") -> None:
        """On a thread of its own. The process ends when the main one does."""
        try:
            while True:
                kind, snapshots = self._control.recv()
                if kind is Control.STOP:
                    server.told_to_stop = server.should_exit = True
                elif (answer := self._scrapes.popleft()).set_running_or_notify_cancel():
                    answer.set_result(snapshots)
        except (EOFError, OSError):
            os._exit(ORPHANED)


class WorkerServer(Server):
    def __init__(self, control: Connection, assignment: Assignment) -> None:
        self._counters, self._worker_id = SharedCounters(assignment.counters), assignment.worker_id
        self._counters.add(self._worker_id, Count.SERVING, 1)
        self.peers = WorkerPeers(control, self._counters, self._worker_id)
        link = socket.socket(fileno=assignment.link)
        super().__init__(
            assignment.settings,
            partial(remote_recognizer, link, self._counters, self._worker_id),
            socket.socket(fileno=assignment.listener),
            assignment.workers,
        )
        self.told_to_stop = False
        self.service.peers = self.peers
        limit = assignment.settings.max_requests
        self.service.requests = SharedQuota(self._counters, self._worker_id, Count.REQUESTS, limit)
        self.on_ready = self._report_ready

    async def drain(self) -> None:
        """It stays until all are done, so that the whole port answers 503 until then."""
        await self.service.drain()
        self._counters.add(self._worker_id, Count.SERVING, -1)
        # One that has lost its link, while the others go on, leaves to be replaced.
        while self.told_to_stop and self._counters.total(Count.SERVING):
            await asyncio.sleep(0.05)

    def _report_ready(self) -> None:
        tune_interpreter(OBJECTS_BETWEEN_COLLECTIONS)
        self.peers.send(Control.READY)


def main() -> None:
    log_to_stderr()
    if isinstance(sys.stderr, io.TextIOWrapper):
        sys.stderr.reconfigure(write_through=False)  # One write a line, or workers' lines would mix.
    control = Connection(int(sys.argv[1]))
    server = WorkerServer(control, control.recv())
    peers, registry = server.peers, server.service.metrics.registry
    threading.Thread(target=peers.receive, args=[server], name="tachy-control", daemon=True).start()
    threading.Thread(target=peers.push_metrics, args=[registry], name="tachy-metrics", daemon=True).start()
    server.run()


if __name__ == "__main__":
    main()
