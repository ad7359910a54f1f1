"""The main process: it holds the device, keeps its workers alive, and takes the signals."""

import asyncio
import logging
import socket
from collections.abc import Callable
from contextlib import suppress

from tachy.api.service import Service
from tachy.api.settings import ServerSettings
from tachy.recognizer import Recognizer
from tachy.scheduler.remote.counters import Count, HostValue, SharedCounters
from tachy.scheduler.remote.host import Host
from tachy.server.control import Control
from tachy.server.metrics import snapshot, without_gauges
from tachy.server.single import StopSignals, announce_ready, tune_interpreter
from tachy.server.sockets import announce, listen_together, raise_open_file_limit, url_of
from tachy.server.worker_handle import STOP_SIGNALS, WorkerHandle
from tachy_engines.errors import TachyError

log = logging.getLogger("tachy")

STUCK_SECONDS = 10
"""After the deadline, by which workers end by themselves."""


def serve(
    settings: ServerSettings, open_recognizer: Callable[[], Recognizer], workers: int
) -> BaseException | None:
    """Serve until a signal or a failure, which is returned. A failure to open the model is raised."""
    raise_open_file_limit()
    supervisor = Supervisor(Service(settings, open_recognizer), listen_together(settings, workers))
    announce(settings, supervisor.url)
    return asyncio.run(supervisor.run())


class Supervisor:
    """Its `Service` has no routes: it only opens, watches and closes the model."""

    def __init__(self, service: Service, listeners: list[socket.socket]) -> None:
        self.url = url_of(service.settings, listeners[0])
        # Held here too, so that a dead worker's share of new connections waits for its replacement.
        self._service, self._listeners = service, listeners
        self._counters = SharedCounters.create(len(listeners))
        self._workers: dict[int, WorkerHandle] = {}
        self._metrics_of_ended = without_gauges([])
        self._host: Host | None = None
        self._failure: BaseException | None = None
        self._signals, self._stopping = StopSignals(), False
        service.metrics.ready.set_function(lambda: self._counters[HostValue.READY] and not self._stopping)

    async def run(self) -> BaseException | None:
        self._serving = asyncio.gather(*map(self._keep_alive, range(len(self._listeners))))
        for number in STOP_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, self._on_signal, number)
        self._service.start()
        watching = asyncio.create_task(self._service.watch(self._share_the_model, self._stop))
        try:
            with suppress(asyncio.CancelledError):  # By a second signal, or the deadline.
                await self._serving
        finally:
            self._stopping = True
            watching.cancel()
            for worker in self._workers.values():
                worker.process.kill()
            if self._host:
                self._host.close()
            await self._service.close()
        return self._service.outcome() or self._failure

    def _on_signal(self, number: int) -> None:
        if self._signals.insist(number):
            self._serving.cancel()
        self._stop()

    def _share_the_model(self) -> None:
        model = self._service.recognizer
        self._host = Host(
            model.scheduler, self._counters, model.checkpoint, model.labels_speakers, model.max_streams
        )
        tune_interpreter()
        for worker_id, worker in self._workers.items():
            self._host.attach(worker.link, worker_id)

    def _stop(self, failure: BaseException | None = None) -> None:
        self._failure = self._failure or failure
        if self._stopping:
            return
        self._stopping = True
        self._service.stop_accepting()
        counts = self._counters.total(Count.REQUESTS), self._counters.total(Count.STREAMS)
        log.info("Stopping, with %d requests and %d streams open", *counts)
        for listener in self._listeners:
            listener.close()
        for worker in self._workers.values():
            worker.send(Control.STOP)
        asyncio.get_running_loop().call_later(
            self._service.settings.stop_seconds + STUCK_SECONDS, self._give_up
        )

    def _give_up(self) -> None:
        if self._serving.cancel():
            self._stop(TachyError("A worker did not end in time, and was killed."))

    async def _keep_alive(self, worker_id: int) -> None:
        while not self._stopping:
            worker = WorkerHandle(self._service.settings, worker_id, self._listeners, self._counters)
            self._workers[worker_id] = worker
            if self._host:
                self._host.attach(worker.link, worker_id)
            async for message in worker.messages():
                self._handle(worker, *message)
            status = self._remove(worker_id)
            how = f"was ended by signal {-status}" if status < 0 else f"ended with status {status}"
            event = f"Worker {worker_id} (process {worker.process.pid}) {how}"
            if self._stopping:
                if status:
                    self._stop(TachyError(f"{event} while it finished its work."))
            elif worker.ready:
                log.warning("%s, and its connections were lost. Starting another.", event)
            else:  # Another would most likely go the same way.
                self._stop(TachyError(f"{event} before it was ready."))

    def _handle(self, worker: WorkerHandle, kind: Control, value: bytes) -> None:
        workers = self._workers.values()
        if kind is Control.READY:
            worker.ready = True
            if all(one.ready for one in workers) and not (self._counters[HostValue.READY] or self._stopping):
                self._counters[HostValue.READY] = 1
                announce_ready(self._service, self.url, f", and {len(workers)} workers")
            return
        worker.snapshot = value
        if kind is Control.SCRAPE:
            own = snapshot(self._service.metrics.registry, "main")
            worker.send(kind, [own, *(one.snapshot for one in workers), self._metrics_of_ended])

    def _remove(self, worker_id: int) -> int:
        """Frees what a worker that has ended held. Returns its exit status."""
        worker = self._workers.pop(worker_id)
        status = worker.reap()
        self._metrics_of_ended = without_gauges([self._metrics_of_ended, worker.snapshot])
        if self._host:
            self._host.detach(worker_id)
        worker.link.close()
        self._counters.clear(worker_id)
        return status
