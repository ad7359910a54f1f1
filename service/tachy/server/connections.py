"""One process's connections together: how many may be open, what they may hold, and for how long."""

import asyncio
import math
import os
from collections import OrderedDict
from time import monotonic
from typing import Protocol

from uvicorn.server import ServerState

from tachy.api.refusals import Refusal
from tachy.api.service import Service

KEEP_ALIVE_SECONDS = 75
"""Longer than clients and load balancers keep a connection, so that they never send on a closing one."""
SPARE_CONNECTIONS = 1024
"""By default, beside one for each upload and stream that the server may have."""
MAX_HELD_BYTES, LEAST_HELD_BYTES = 4 * 2**20, 2**20
"""Of unfinished heads, pipelined requests and untaken answers, which need no key."""
SMALL_BYTES = 2**10
"""What a connection may hold beside that, so that an ordinary head never has to give way to a long one."""
SHARE_OF_DESCRIPTORS = 0.75
"""The rest are for decoding uploads, and for files that are loaded on first use."""


class Connection(Protocol):
    transport: asyncio.Transport

    def turn_away(self, refusal: Refusal) -> None: ...


class Connections(ServerState):
    """uvicorn hands this to each connection. Those without a request give way, the oldest first."""

    def __init__(self, service: Service, workers: int) -> None:
        """The kernel spreads connections evenly, so each of the `workers` has its share of the limits."""
        super().__init__()
        self._service, self._settings = service, service.settings
        self._workers, self._most_held = workers, max(MAX_HELD_BYTES // workers, LEAST_HELD_BYTES)
        self._most_open = int(os.sysconf("SC_OPEN_MAX") * SHARE_OF_DESCRIPTORS)
        self._awaited: OrderedDict[Connection, float] = OrderedDict()
        """Those that owe a head, or the rest of a refused body, and when it is due."""
        self._kept: OrderedDict[Connection, float] = OrderedDict()
        """Those that are between two requests."""
        self._held: OrderedDict[Connection, int] = OrderedDict()
        self._held_bytes = 0
        self._unsent: dict[asyncio.Transport, tuple[int, float]] = {}
        """How much each slow reader has yet to take, and when it last took any."""
        service.metrics.open_connections.set_function(lambda: len(self.connections))

    def admit(self, connection: Connection) -> None:
        self.await_client(connection)
        allowed = self._settings.max_connections or self._service.places + SPARE_CONNECTIONS
        share = math.ceil(allowed / self._workers)
        if len(self.connections) <= min(share, self._most_open):
            return
        if share <= self._most_open:
            limit = f"{allowed:,} connections open (--max-connections)"
        else:
            limit = "connections open, for the descriptors that it may have (ulimit -n)"
        # From the larger group, so that a flood of either kind leaves the other alone.
        oldest = next(iter(self._kept if len(self._kept) >= len(self._awaited) else self._awaited))
        self.turn_away(oldest, _full("too_many_connections", limit))

    def await_client(self, connection: Connection) -> None:
        """A deadline that already runs is not put off."""
        self._kept.pop(connection, None)
        self._awaited.setdefault(connection, monotonic() + self._settings.idle_seconds)

    def keep(self, connection: Connection) -> None:
        self._awaited.pop(connection, None)
        self._kept[connection] = monotonic() + KEEP_ALIVE_SECONDS

    def stop_waiting(self, connection: Connection) -> None:
        self._awaited.pop(connection, None)
        self._kept.pop(connection, None)

    def hold(self, connection: Connection, size: int) -> None:
        """Record what a connection now holds in memory."""
        if size <= SMALL_BYTES:
            self._held_bytes -= self._held.pop(connection, 0)
            return
        self._held_bytes += size - self._held.get(connection, 0)
        self._held[connection] = size
        while self._held_bytes > self._most_held:
            limit = "memory for unfinished requests in use"
            self.turn_away(next(iter(self._held)), _full("too_much_unfinished", limit))

    def forget(self, connection: Connection) -> None:
        self.stop_waiting(connection)
        self.hold(connection, 0)

    def turn_away(self, connection: Connection, refusal: Refusal) -> None:
        self.count_dropped(refusal.code)
        self.forget(connection)
        connection.turn_away(refusal)

    def count_dropped(self, reason: str) -> None:
        self._service.metrics.dropped_connections.labels(reason).inc()

    def abort_all(self) -> None:
        for connection in list(self.connections):
            connection.transport.abort()

    def sweep(self) -> None:
        """Now and from now on. One slow timer for all costs less than one for each request."""
        now, patience = monotonic(), self._settings.idle_seconds
        asyncio.get_running_loop().call_later(min(patience / 4, 1.0), self.sweep)
        for connection in _overdue(self._kept, now):
            connection.transport.close()
        for connection in _overdue(self._awaited, now):
            message = f"The request's head did not come within {patience:g} s (--idle-seconds)."
            self.turn_away(connection, Refusal(408, "head_too_slow", message))
        earlier, self._unsent = self._unsent, {}
        for transport in [connection.transport for connection in self.connections]:
            if size := transport.get_write_buffer_size():
                before, since = earlier.get(transport, (size, now))
                self._unsent[transport] = size, now if size < before else since
                if size >= before and now - since > patience:
                    self.count_dropped("not_reading")
                    transport.abort()


def _overdue(deadlines: OrderedDict[Connection, float], now: float) -> list[Connection]:
    """They are taken out. All had the same time, so they are in order."""
    overdue = []
    while deadlines and next(iter(deadlines.values())) <= now:
        overdue.append(deadlines.popitem(last=False)[0])
    return overdue


def _full(code: str, limit: str) -> Refusal:
    return Refusal(503, code, f"The server has its limit of {limit}. Try again shortly.")
