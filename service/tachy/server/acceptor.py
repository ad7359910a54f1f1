"""Taking new connections from the listening socket."""

import asyncio
import logging
import socket
from collections.abc import Callable
from contextlib import suppress

from tachy.system.faults import machine_fault

log = logging.getLogger("tachy")

CONNECTIONS_A_TURN = 128
RETRY_SECONDS = 0.5


class Acceptor:
    """uvloop's own takes one connection in each turn of the loop, which a burst at a busy server outruns."""

    def __init__(self, listener: socket.socket, new_protocol: Callable[[], asyncio.Protocol]) -> None:
        self._listener, self._new_protocol = listener, new_protocol
        self._loop = asyncio.get_running_loop()
        self._adopting: set[asyncio.Task[None]] = set()
        self._closed = False
        listener.setblocking(False)
        self._listen()

    def close(self) -> None:
        self._closed = True
        self._loop.remove_reader(self._listener)

    def _listen(self) -> None:
        if not self._closed:
            self._loop.add_reader(self._listener, self._accept)

    def _accept(self) -> None:
        for _ in range(CONNECTIONS_A_TURN):
            try:
                connection, _ = self._listener.accept()
            except OSError as error:
                if fault := machine_fault(error):
                    log.error("New connections have to wait. %s", fault)
                    self._loop.remove_reader(self._listener)
                    self._loop.call_later(RETRY_SECONDS, self._listen)
                return
            task = self._loop.create_task(self._adopt(connection))
            self._adopting.add(task)
            task.add_done_callback(self._adopting.discard)

    async def _adopt(self, connection: socket.socket) -> None:
        with suppress(OSError):  # Its client has left already.
            await self._loop.connect_accepted_socket(self._new_protocol, connection)
