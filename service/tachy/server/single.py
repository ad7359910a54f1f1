"""The app under uvicorn, as a process that a supervisor can stop and restart."""

import asyncio
import gc
import logging
import math
import signal
import socket
import sys
import time
from collections.abc import Callable
from functools import partial
from types import FrameType

import uvicorn

from tachy.api.app import create_app
from tachy.api.service import FAREWELL_SECONDS, Service
from tachy.api.settings import ServerSettings
from tachy.recognizer import Recognizer
from tachy.server.acceptor import Acceptor
from tachy.server.connections import Connections
from tachy.server.http_protocol import HttpProtocol
from tachy.server.socket_protocol import MAX_MESSAGE_BYTES, SocketProtocol
from tachy.server.sockets import announce, listen, raise_open_file_limit, url_of
from tachy.system.memory import give_back_freed_memory

log = logging.getLogger("tachy")

REPEAT_SECONDS = 0.05
"""A SIGTERM that comes again sooner is the same one, sent both to a process and to its group."""


class StopSignals:
    def __init__(self) -> None:
        self._first: float | None = None

    def insist(self, number: int) -> bool:
        """Count one. Whether it is a second, which ends the wait for accepted work."""
        if self._first is None:
            self._first = time.monotonic()
            return False
        return number == signal.SIGINT or time.monotonic() - self._first > REPEAT_SECONDS


class Server(uvicorn.Server):
    def __init__(
        self,
        settings: ServerSettings,
        open_recognizer: Callable[[], Recognizer],
        listener: socket.socket | None = None,
        workers: int = 1,
    ) -> None:
        app = create_app(settings, open_recognizer)
        self.service: Service = app.state.service
        self.listener = listener or listen(settings)
        self.url = url_of(settings, self.listener)
        self.on_ready: Callable[[], None] = lambda: None
        config = uvicorn.Config(
            app,
            http=HttpProtocol,
            ws=SocketProtocol,
            lifespan="on",
            log_config=None,
            log_level="warning",  # Below that, uvicorn logs queries.
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=math.ceil(settings.stop_seconds + 2 * FAREWELL_SECONDS),
            ws_max_size=MAX_MESSAGE_BYTES,
            ws_per_message_deflate=False,
            # A pong waits behind the audio of a client that is being slowed. The idle limit finds dead ones.
            ws_ping_timeout=None,
        )
        super().__init__(config)
        self.server_state: Connections = Connections(self.service, workers)
        self._signals = StopSignals()

    def run(self, sockets: list[socket.socket] | None = None) -> None:
        with self.listener:
            super().run([])

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        new_protocol = partial(HttpProtocol, self.config, self.server_state, self.lifespan.state)
        self._acceptor = Acceptor(self.listener, new_protocol)
        self.server_state.sweep()

    async def main_loop(self) -> None:
        watching = asyncio.create_task(self.service.watch(self.on_ready, self._on_failure))
        await super().main_loop()
        watching.cancel()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """uvicorn would close sockets at once, and lose their last words."""
        deadline = self.service.settings.stop_seconds + FAREWELL_SECONDS
        asyncio.get_running_loop().call_later(deadline, self.server_state.abort_all)
        draining = asyncio.create_task(self.drain())
        while not (draining.done() or self.force_exit):
            await asyncio.wait([draining], timeout=0.1)
        draining.cancel()
        if self.force_exit:
            # As if the clients had left. uvicorn would answer 500, and log a traceback for each task.
            logging.getLogger("uvicorn.error").disabled = True
            self.server_state.abort_all()
        self._acceptor.close()
        await super().shutdown([self.listener])

    async def drain(self) -> None:
        service = self.service
        log.info(
            "Stopping, with %d requests and %d streams open", service.requests.used, len(service.sessions)
        )
        await service.drain()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Unlike uvicorn's, does not raise the signal again at the end: a clean stop has status 0."""
        self.force_exit |= self._signals.insist(sig)
        self.should_exit = True

    def _on_failure(self) -> None:
        self.should_exit = True


def serve(settings: ServerSettings, open_recognizer: Callable[[], Recognizer]) -> BaseException | None:
    """Serve until a signal or a device failure, which is returned. A failure to open is raised."""
    raise_open_file_limit()
    server = Server(settings, open_recognizer)

    def on_ready() -> None:
        tune_interpreter()
        announce_ready(server.service, server.url)

    server.on_ready = on_ready
    announce(settings, server.url)
    server.run()
    return server.service.outcome()


def announce_ready(service: Service, url: str, more: str = "") -> None:
    devices = ", ".join(service.recognizer.scheduler.devices)
    log.info("Ready at %s with %s on %s%s", url, service.model_name, devices, more)


def tune_interpreter(objects_between_collections: int = 20_000) -> None:
    # A collection stops every thread, so it should not walk what the model and the imports left behind.
    gc.collect()
    gc.freeze()
    gc.set_threshold(objects_between_collections, 10, 10)
    # The device's thread waits this long for the GIL while the event loop is busy. The default is 5 ms.
    sys.setswitchinterval(0.001)
    give_back_freed_memory()
