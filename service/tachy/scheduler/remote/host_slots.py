"""The live slots that a host holds for its proxies."""

import threading
from collections import deque
from collections.abc import Callable
from functools import partial

from tachy.scheduler import LiveSlot, Scheduler, SlotsFull
from tachy.scheduler.remote import wire
from tachy_engines.backend import Samples, Tokens
from tachy_engines.phrase_graph import PhraseGraph


class HostedSlot:
    """Until it has its place on the device, calls on it are kept for later."""

    def __init__(
        self, number: int, phrases: PhraseGraph | None, prompt: int, post: Callable[[wire.Message], None]
    ) -> None:
        self.slot: LiveSlot | None = None
        self._number, self._phrases, self._prompt, self._post = number, phrases, prompt, post
        self._lock = threading.Lock()
        self._early: list[Callable[[LiveSlot], None]] | None = []

    def feed(self, samples: Samples) -> None:
        if self._early is None and self.slot:
            self.slot.feed(samples)
        else:
            self._when_placed(partial(LiveSlot.feed, samples=samples))

    def finish(self) -> None:
        self._when_placed(LiveSlot.finish)

    def place(self, scheduler: Scheduler) -> bool:
        """False if every slot is taken."""
        with self._lock:
            try:
                self.slot = scheduler.open_slot(self._phrases, self._prompt, self._on_tokens)
            except SlotsFull:
                return False
            except Exception as error:
                self._post((wire.CHUNK, self._number, None, 0, True, wire.pack_error(error)))
            else:
                for call in self._early or ():
                    call(self.slot)
            self._early = None
        return True

    def _when_placed(self, call: Callable[[LiveSlot], None]) -> None:
        with self._lock:
            if self._early is not None:
                self._early.append(call)
            elif self.slot:
                call(self.slot)

    def _on_tokens(self, tokens: Tokens | None, frames_done: int, last: bool) -> None:
        error = None
        if last:
            with self._lock:  # A failure can come before `place` has the slot in hand.
                error = self.slot and self.slot.failure and wire.pack_error(self.slot.failure)
        packed = None if tokens is None else wire.pack_tokens(tokens)
        self._post((wire.CHUNK, self._number, packed, frames_done, last, error))


class Slots:
    """Proxies keep to the limit among themselves, but one's OPEN can overtake another's RELEASE.

    The new stream then waits for that release.
    """

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._lock = threading.Lock()
        self._waiting: deque[HostedSlot] = deque()

    def open(self, hosted: HostedSlot) -> None:
        with self._lock:
            self._waiting.append(hosted)
            self._place_waiting()

    def release(self, hosted: HostedSlot) -> None:
        with self._lock:
            if hosted.slot:
                hosted.slot.release()
                hosted.slot = None  # They point at each other.
                self._place_waiting()
            elif hosted in self._waiting:
                self._waiting.remove(hosted)

    def _place_waiting(self) -> None:
        while self._waiting and self._waiting[0].place(self._scheduler):
            self._waiting.popleft()
