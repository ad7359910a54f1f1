"""A live stream's place on a replica, and the batching of ready chunks."""

import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tachy.scheduler.waiting_audio import WaitingAudio
from tachy_engines.backend import Chunks, Samples, Tokens
from tachy_engines.errors import TachyError
from tachy_engines.live_layout import LiveLayout
from tachy_engines.phrase_graph import GraphRoom, PhraseGraph

OnTokens = Callable[[Tokens | None, int, bool], None]
"""Called on the device's thread after each chunk with its tokens, the frames done, and whether that was
the last. If the device fails or the scheduler closes, the last call comes early and `failure` is set."""


class SlotsFull(TachyError):
    """Every live slot is taken."""


class LiveSlot:
    __slots__ = ("_pool", "failure", "final_frames", "index", "on_tokens", "open", "phrases", "prompt")

    def __init__(
        self, pool: "SlotPool", index: int, phrases: PhraseGraph | None, prompt: int, on_tokens: OnTokens
    ) -> None:
        self.index = index
        self.phrases = phrases
        self.prompt = prompt
        self.on_tokens = on_tokens
        self.failure: BaseException | None = None
        self.open = True
        self.final_frames: int | None = None
        self._pool = pool

    def feed(self, samples: Samples) -> None:
        """The samples are copied. Those that are not numbers, or far past full scale, become silence."""
        pool = self._pool
        with pool.lock:
            if self.open and self.final_frames is None and pool.audio.write(self.index, samples):
                pool.enqueue(self)

    def finish(self) -> None:
        """No more audio will come: decode the rest."""
        pool = self._pool
        with pool.lock:
            if self.open and self.final_frames is None:
                self.final_frames = pool.layout.config.frames(pool.audio.heard(self.index))
                pool.enqueue(self)

    def release(self) -> None:
        """Give the slot back. Audio that still waits is dropped."""
        self._pool.release(self)


class LiveBatch(NamedTuple):
    chunks: Chunks
    slots: list[LiveSlot]
    frames_done: list[int]
    last: list[bool]
    """Whether each row is its stream's last."""


class SlotPool:
    """One replica's slots. All but `release` is called with `lock` held."""

    def __init__(
        self, layout: LiveLayout, most_rows: int, lock: threading.Lock, wake: Callable[[], None]
    ) -> None:
        self.layout = layout
        self.lock = lock
        self.audio = WaitingAudio(layout, most_rows)
        self.ready: dict[LiveSlot, None] = {}
        """An ordered set: those that have waited longest come first."""
        self.taken: set[LiveSlot] = set()
        self.free = list(reversed(range(layout.slots)))
        self._most_rows = most_rows
        self._wake = wake

    def open(self, phrases: PhraseGraph | None, prompt: int, on_tokens: OnTokens) -> LiveSlot:
        slot = LiveSlot(self, self.free.pop(), phrases, prompt, on_tokens)
        self.audio.start(slot.index)
        self.taken.add(slot)
        return slot

    def release(self, slot: LiveSlot) -> None:
        with self.lock:
            if slot in self.taken:
                self.taken.remove(slot)
                self.ready.pop(slot, None)
                self.audio.drop(slot.index)
                self.free.append(slot.index)
                slot.open = False

    def enqueue(self, slot: LiveSlot) -> None:
        if not self.ready:
            self._wake()
        self.ready[slot] = None

    def take(self) -> LiveBatch | None:
        """One chunk from each of the slots that have waited longest."""
        if not (slots := self._next_slots()):
            return None
        indices = np.array([slot.index for slot in slots], np.int64)
        samples, numbers, heard, more = self.audio.take(indices)
        frames_done = ((numbers + 1) * self.layout.chunk_frames).tolist()
        last = [False] * len(slots)
        for row, (slot, again) in enumerate(zip(slots, more.tolist(), strict=True)):
            final = slot.final_frames
            if final is not None and frames_done[row] >= final:
                frames_done[row], last[row] = final, True
            elif again or final is not None:
                self.ready[slot] = None
        phrases, prompts = [slot.phrases for slot in slots], [slot.prompt for slot in slots]
        return LiveBatch(Chunks(samples, indices, numbers, heard, phrases, prompts), slots, frames_done, last)

    def _next_slots(self) -> list[LiveSlot]:
        waiting, room = list(self.ready), GraphRoom()
        count = min(len(waiting), self._most_rows)
        for row, slot in enumerate(waiting[:count]):
            if slot.phrases is not None and not room.admit(slot.phrases):
                count = row
                break
        self.ready = dict.fromkeys(waiting[count:])
        return [slot for slot in waiting[:count] if slot.open]
