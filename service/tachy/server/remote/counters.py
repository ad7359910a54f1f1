"""Counts in shared memory, so that a limit holds for all processes and costs none of them a message."""

import mmap
import os
import threading
from enum import IntEnum


class Figure(IntEnum):
    """Written by the host's process."""

    READY = 0
    QUEUED_SAMPLES = 1
    MEMORY_BYTES = 2


class Count(IntEnum):
    """Each proxy's process has its own of these, and each has one writer."""

    REQUESTS = 0
    STREAMS = 1
    SERVING = 2
    SAMPLES_SENT = 3
    SAMPLES_ARRIVED = 4


_CELL_BYTES = 8


class Board:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._cells = memoryview(mmap.mmap(descriptor, 0)).cast("q")
        self._lock = threading.RLock()

    @classmethod
    def create(cls, rows: int) -> "Board":
        descriptor = os.memfd_create("tachy-board")
        os.ftruncate(descriptor, (len(Figure) + rows * len(Count)) * _CELL_BYTES)
        return cls(descriptor)

    def __getitem__(self, figure: Figure) -> int:
        return self._cells[figure]

    def __setitem__(self, figure: Figure, value: int) -> None:
        self._cells[figure] = value

    def total(self, count: Count) -> int:
        return sum(self._cells[len(Figure) + count :: len(Count)])

    def add(self, row: int, count: Count, amount: int) -> None:
        with self._lock:
            self._cells[len(Figure) + row * len(Count) + count] += amount

    def take(self, row: int, count: Count, limit: int) -> bool:
        """Add one, unless the total would pass `limit`. Two that race for the last place may both lose."""
        if self.total(count) >= limit:
            return False
        self.add(row, count, 1)
        if self.total(count) <= limit:
            return True
        self.add(row, count, -1)
        return False

    def clear(self, row: int) -> None:
        """For a process that has ended."""
        for count in Count:
            self._cells[len(Figure) + row * len(Count) + count] = 0
