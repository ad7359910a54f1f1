"""A live stream's place on a replica, and the batching of ready chunks."""

import threading
from array import array
from collections import deque
from collections.abc import Callable

import numpy as np

from tachy_engines.backend import Chunks, Samples, Tokens
from tachy_engines.errors import TachyError
from tachy_engines.live_layout import LiveLayout
from tachy_engines.phrase_graph import GraphRoom, PhraseGraph

OnTokens = Callable[[Tokens | None, int, bool], None]
"""Called on the device's thread after each chunk with its tokens, the frames done, and whether that was
the last. If the device fails or the scheduler closes, the last call comes early and `failure` is set."""

_SAMPLE_BYTES = 4


class SlotsFull(TachyError):
    """Every live slot is taken."""


class LiveSlot:
    """Audio waits as bytes: NumPy would let go of the GIL at every copy, thousands of times a second."""

    def __init__(
        self, pool: "SlotPool", index: int, phrases: PhraseGraph | None, prompt: int, on_tokens: OnTokens
    ) -> None:
        self.index = index
        self.phrases = phrases
        self.prompt = prompt
        self.on_tokens = on_tokens
        self.failure: BaseException | None = None
        self.open = True
        self.queued = False
        self.audio = bytearray(pool.layout.lead_samples * _SAMPLE_BYTES)
        self.heard = 0
        self.chunks_taken = 0
        self.final_frames: int | None = None
        self._pool = pool

    @property
    def backlog_samples(self) -> int:
        """Fed, but not yet on its way to the device. Up to one chunk of it waits for more audio."""
        return len(self.audio) // _SAMPLE_BYTES

    def feed(self, samples: Samples) -> None:
        pool = self._pool
        with pool.lock:
            if self.open and self.final_frames is None:
                self.audio += np.ascontiguousarray(samples, np.float32).data
                self.heard += len(samples)
                if len(self.audio) >= pool.chunk_bytes:
                    pool.enqueue(self)

    def finish(self) -> None:
        """No more audio will come: decode the rest."""
        with self._pool.lock:
            if self.open and self.final_frames is None:
                self.final_frames = self._pool.layout.config.frames(self.heard)
                self._pool.enqueue(self)

    def release(self) -> None:
        """Give the slot back. Audio that still waits is dropped."""
        self._pool.release(self)


Delivery = tuple[LiveSlot, int, bool]
"""Whom a row is for, the frames that will then be done, and whether it is the stream's last."""


class SlotPool:
    """One replica's slots. All but `release` is called with `lock` held."""

    def __init__(self, layout: LiveLayout, lock: threading.Lock, wake: Callable[[], None]) -> None:
        self.layout = layout
        self.lock = lock
        self.chunk_bytes = layout.chunk_samples * _SAMPLE_BYTES
        self.ready: deque[LiveSlot] = deque()
        self.taken: set[LiveSlot] = set()
        self.free = list(reversed(range(layout.slots)))
        self._wake = wake

    def open(self, phrases: PhraseGraph | None, prompt: int, on_tokens: OnTokens) -> LiveSlot:
        slot = LiveSlot(self, self.free.pop(), phrases, prompt, on_tokens)
        self.taken.add(slot)
        return slot

    def release(self, slot: LiveSlot) -> None:
        with self.lock:
            if slot in self.taken:
                self.taken.remove(slot)
                self.free.append(slot.index)
                slot.open = False
                slot.audio.clear()

    def enqueue(self, slot: LiveSlot) -> None:
        if not slot.queued:
            slot.queued = True
            self.ready.append(slot)
            if len(self.ready) == 1:
                self._wake()

    def take(self, most_rows: int) -> tuple[Chunks, list[Delivery]] | None:
        """One chunk from each of the slots that have waited longest."""
        size, chunk_frames, ready = self.chunk_bytes, self.layout.chunk_frames, self.ready
        audio = bytearray()
        deliveries: list[Delivery] = []
        positions = array("q")
        room = GraphRoom()
        for _ in range(min(most_rows, len(ready))):
            slot = ready[0]
            if slot.phrases is not None and not room.admit(slot.phrases):
                break
            ready.popleft()
            if not slot.open:
                continue
            waiting = slot.audio
            audio += memoryview(waiting)[:size] if len(waiting) >= size else waiting.ljust(size, b"\0")
            del waiting[:size]
            positions.extend((slot.index, slot.chunks_taken, slot.heard))
            slot.chunks_taken += 1
            frames, final = slot.chunks_taken * chunk_frames, slot.final_frames
            if final is not None and frames >= final:
                deliveries.append((slot, final, True))
                continue
            deliveries.append((slot, frames, False))
            if final is not None or len(waiting) >= size:
                ready.append(slot)
            else:
                slot.queued = False
        if not deliveries:
            return None
        samples = np.frombuffer(audio, np.float32).reshape(len(deliveries), -1)
        slots, numbers, heard = np.frombuffer(positions, np.int64).reshape(-1, 3).T
        phrases = [slot.phrases for slot, _, _ in deliveries]
        prompts = [slot.prompt for slot, _, _ in deliveries]
        return Chunks(samples, slots, numbers, heard, phrases, prompts), deliveries
