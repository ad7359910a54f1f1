"""The audio of every live slot, from its arrival until it goes to the device.

Tens of thousands of chunks a second pass through here, on the GIL that all callers share. So a message is
only copied, through a memoryview: a NumPy call would let go of the GIL, and each hand-over costs more than
the work. All else is done for a whole batch at once.
"""

from array import array
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tachy.audio.conform import in_range, repair
from tachy_engines.backend import Samples
from tachy_engines.live_layout import LiveLayout

RING_CHUNKS = 2
"""Enough for a stream that keeps pace. What a faster one sends ahead spills."""

Counts = NDArray[np.int64]


class WaitingAudio:
    """Its owner holds a lock around every call."""

    def __init__(self, layout: LiveLayout, most_rows: int) -> None:
        self._chunk_samples, self._lead_samples = layout.chunk_samples, layout.lead_samples
        # Filled, so that their pages are mapped now and not while streams wait.
        self._places = np.full((layout.slots * RING_CHUNKS, layout.chunk_samples), 0, np.float32)
        self._batch = np.full((min(most_rows, layout.slots), layout.chunk_samples), 0, np.float32)
        self._rings: Any = self._places.reshape(-1).data
        self._spills: dict[int, bytearray] = {}
        self._written, self._chunks_taken = (array("q", [0]) * layout.slots for _ in range(2))
        self._all_written = np.frombuffer(self._written, np.int64)
        self._all_taken = np.frombuffer(self._chunks_taken, np.int64)

    def start(self, slot: int) -> None:
        self._written[slot] = self._chunks_taken[slot] = 0
        self.write(slot, np.zeros(self._lead_samples, np.float32))

    def drop(self, slot: int) -> None:
        self._spills.pop(slot, None)

    def heard(self, slot: int) -> int:
        return self._written[slot] - self._lead_samples

    def write(self, slot: int, samples: Samples) -> bool:
        """Whether a whole chunk now waits."""
        data, chunk, written = samples.data, self._chunk_samples, self._written[slot]
        if data.format != "f":  # An array at an odd address, say.
            data = np.array(samples, np.float32).data
        count, size = len(data), RING_CHUNKS * chunk
        self._written[slot] = written + count
        waiting = written + count - self._chunks_taken[slot] * chunk
        if waiting > size:
            count = max(0, count - (waiting - size))
            self._spills.setdefault(slot, bytearray()).extend(data[count:].tobytes())
            data = data[:count]
        start, ring_end = slot * size + written % size, (slot + 1) * size
        if start + count <= ring_end:
            self._rings[start : start + count] = data
        else:
            self._rings[start:ring_end] = data[: ring_end - start]
            self._rings[ring_end - size : start + count - size] = data[ring_end - start :]
        return waiting >= chunk

    def take(self, slots: Counts) -> tuple[Samples, Counts, Counts, NDArray[np.bool_]]:
        """Each slot's next chunk, valid until the next call; its number; the samples that the slot has
        heard; and whether another whole chunk waits."""
        size = self._chunk_samples
        numbers, written = self._all_taken[slots], self._all_written[slots]
        self._all_taken[slots] = numbers + 1
        places = slots * RING_CHUNKS + numbers % RING_CHUNKS
        # In its default mode, `take` would go through a buffer of its own.
        samples = self._places.take(places, 0, self._batch[: len(slots)], "clip")
        waiting = written - numbers * size
        for row in np.flatnonzero(waiting < size):
            samples[row, max(0, waiting[row]) :] = 0
        spilt = waiting > RING_CHUNKS * size
        for slot, place in zip(slots[spilt].tolist(), places[spilt].tolist(), strict=True):
            self._refill(slot, place)
        if not in_range(samples):
            samples = repair(samples)
        return samples, numbers, written - self._lead_samples, waiting >= 2 * size

    def _refill(self, slot: int, place: int) -> None:
        spill, start = self._spills[slot], place * self._chunk_samples
        with memoryview(spill).cast("f") as waiting:
            count = min(len(waiting), self._chunk_samples)
            self._rings[start : start + count] = waiting[:count]
        del spill[: count * self._rings.itemsize]
