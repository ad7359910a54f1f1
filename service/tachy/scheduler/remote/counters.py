"""Counts in shared memory, so that a limit holds for all processes and costs none of them a message."""

import mmap
import os
import threading
from enum import IntEnum

from tachy.system.quota import Quota


class HostValue(IntEnum):
    """Written by the host's process."""

    READY = 0
    QUEUED_SAMPLES = 1


class Count(IntEnum):
    """Each worker has its own cell for each of these, and each cell has one writer."""

    REQUESTS = 0
    STREAMS = 1
    SERVING = 2
    SAMPLES_SENT = 3
    SAMPLES_ARRIVED = 4


_CELL_BYTES = 8


class SharedCounters:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._cells = memoryview(mmap.mmap(descriptor, 0)).cast("q")
        self._lock = threading.RLock()

    @classmethod
    def create(cls, workers: int) -> "SharedCounters":
        descriptor = os.memfd_create("tachy-counters")
        os.ftruncate(descriptor, (len(HostValue) + workers * len(Count)) * _CELL_BYTES)
        return cls(descriptor)

    def __getitem__(self, name: HostValue) -> int:
        return self._cells[name]

    def __setitem__(self, name: HostValue, value: int) -> None:
        self._cells[name] = value

    def total(self, count: Count) -> int:
        return sum(self._cells[len(HostValue) + count :: len(Count)])

    def own(self, worker_id: int, count: Count) -> int:
        return self._cells[_cell(worker_id, count)]

    def add(self, worker_id: int, count: Count, amount: int) -> None:
        with self._lock:
            self._cells[_cell(worker_id, count)] += amount

    def clear(self, worker_id: int) -> None:
        """For a process that has ended."""
        for count in Count:
            self._cells[_cell(worker_id, count)] = 0


class SharedQuota(Quota):
    def __init__(self, counters: SharedCounters, worker_id: int, count: Count, limit: int) -> None:
        self.limit = limit
        self._counters, self._cell, self._count = counters, (worker_id, count), count

    @property
    def used(self) -> int:
        return self._counters.own(*self._cell)

    def take(self) -> bool:
        """Two workers that race for the last place may both lose."""
        if self._counters.total(self._count) >= self.limit:
            return False
        self._counters.add(*self._cell, 1)
        if self._counters.total(self._count) <= self.limit:
            return True
        self.give_back()
        return False

    def give_back(self) -> None:
        self._counters.add(*self._cell, -1)


def _cell(worker_id: int, count: Count) -> int:
    return len(HostValue) + worker_id * len(Count) + count
