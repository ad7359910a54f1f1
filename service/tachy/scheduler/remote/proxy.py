"""A stand-in for a `Scheduler` that lives in another process."""

import itertools
import socket
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue

import numpy as np

from tachy.scheduler import AnyScheduler, Priority
from tachy.scheduler.clip_future import ClipFuture
from tachy.scheduler.interface import RecognizerClosed, check_fits
from tachy.scheduler.live_slot import OnTokens
from tachy.scheduler.remote import wire
from tachy.scheduler.remote.counters import Count, HostValue, SharedCounters
from tachy.scheduler.remote.proxy_slot import RemoteSlot
from tachy.system.processes import receive_frame, send_frame
from tachy.system.threads import guarded
from tachy_engines.backend import Clip, Samples
from tachy_engines.errors import DeviceError
from tachy_engines.phrase_graph import PhraseGraph

FRAME_GAP_SECONDS = 0.003
"""A message after a pause goes at once, and those that follow it share a frame: the host pays by frames."""


class RemoteScheduler(AnyScheduler):
    """Thread-safe. Callbacks run on the thread that reads the link, and hold it up.

    It waits for the host's greeting. `shared` is memory that the host has too: a clip there is not copied.
    """

    def __init__(
        self, link: socket.socket, counters: SharedCounters, worker_id: int, shared: Samples | None = None
    ) -> None:
        (first, *early), _ = receive_frame(link)
        self.greeting: wire.Greeting = first[2]
        vars(self).update(self.greeting.facts, failure=None)
        self._link, self._counters, self._worker_id = link, counters, worker_id
        self._shared = shared
        self._lock = threading.Lock()
        self._refusal: BaseException | None = None
        self._numbers = itertools.count()
        self._futures: dict[int, ClipFuture] = {}
        self._slots: dict[int, RemoteSlot] = {}
        self._graphs: weakref.WeakKeyDictionary[PhraseGraph, int] = weakref.WeakKeyDictionary()
        self._outbox: SimpleQueue[tuple[wire.Message, memoryview | None] | None] = SimpleQueue()
        self._failure_listeners: list[Callable[[BaseException], None]] = []
        threading.Thread(target=self._write, name="tachy-to-host", daemon=True).start()
        threading.Thread(target=self._read, args=[early], name="tachy-from-host", daemon=True).start()

    @property
    def queued_samples(self) -> int:
        """Of every proxy, with those that are on their way."""
        counters = self._counters
        arrived = counters.total(Count.SAMPLES_ARRIVED)
        return counters[HostValue.QUEUED_SAMPLES] + max(0, counters.total(Count.SAMPLES_SENT) - arrived)

    def submit(self, clip: Clip, priority: Priority = Priority.BULK) -> ClipFuture:
        check_fits(clip.phrases, count := len(clip.samples), self.max_clip_samples)
        samples = np.ascontiguousarray(clip.samples, np.float32)
        place = self._place_of(samples)
        audio = samples.view(np.uint8).data if place is None else None
        future = ClipFuture()
        with self._lock:
            if self._refusal:
                future.set_exception(self._refusal)
                return future
            graph, number = self._graph_number(clip.phrases), next(self._numbers)
            future.add_done_callback(partial(self._withdraw, number))
            self._futures[number] = future
            self._counters.add(self._worker_id, Count.SAMPLES_SENT, count)
            self._post(
                (wire.CLIP, number, count, place, graph, clip.prompt, clip.voices, int(priority)), audio
            )
        return future

    def open_slot(self, phrases: PhraseGraph | None, prompt: int, on_tokens: OnTokens) -> RemoteSlot:
        """Never full: callers keep to the greeting's `max_streams`, through the shared counters."""
        assert self.live
        check_fits(phrases)
        with self._lock:
            if self._refusal:
                raise self._refusal
            graph, number = self._graph_number(phrases), next(self._numbers)
            slot = RemoteSlot(number, self.live, on_tokens, self._post, self._release)
            self._slots[number] = slot
            self._post((wire.OPEN, number, graph, prompt), None)
        return slot

    def on_failure(self, listener: Callable[[BaseException], None]) -> None:
        with self._lock:
            self._failure_listeners.append(listener)
            failure = self.failure
        if failure:
            listener(failure)

    def close(self) -> None:
        """This proxy's work fails. The host goes on."""
        self._stop(RecognizerClosed(), failed=False)
        self._outbox.put(None)
        with suppress(OSError):
            self._link.shutdown(socket.SHUT_RDWR)

    def _post(self, message: wire.Message, audio: memoryview | None) -> None:
        self._outbox.put((message, audio))

    def _place_of(self, samples: Samples) -> int | None:
        if self._shared is None:
            return None
        place = (samples.ctypes.data - self._shared.ctypes.data) // wire.SAMPLE_BYTES
        return place if 0 <= place < len(self._shared) else None

    def _graph_number(self, graph: PhraseGraph | None) -> int | None:
        """The host keeps its copy for as long as this process keeps the graph."""
        if graph is None:
            return None
        if graph not in self._graphs:
            number = self._graphs[graph] = next(self._numbers)
            self._post((wire.GRAPH, number, graph), None)
            weakref.finalize(graph, self._post, (wire.FORGET, number), None)
        return self._graphs[graph]

    def _withdraw(self, number: int, future: ClipFuture) -> None:
        if self._futures.pop(number, None):  # Still there, so it was cancelled.
            self._post((wire.CANCEL, number), None)

    def _release(self, number: int) -> None:
        if self._slots.pop(number, None):
            self._post((wire.RELEASE, number), None)

    def _write(self) -> None:
        with suppress(OSError):  # The reader reports it.
            while self._write_frame():
                time.sleep(FRAME_GAP_SECONDS)

    def _write_frame(self) -> bool:
        outbox = self._outbox
        taken = [outbox.get(), *(outbox.get() for _ in range(outbox.qsize()))]
        posts = [post for post in taken if post]
        send_frame(self._link, [message for message, _ in posts], [audio for _, audio in posts if audio])
        return len(posts) == len(taken)

    def _read(self, messages: list[wire.Message]) -> None:
        try:
            while True:
                for message in messages:
                    self._handle(message)
                messages, _ = receive_frame(self._link)
        except Exception as error:
            self._stop(DeviceError(f"The device's process is out of reach ({error})."), failed=True)

    def _handle(self, message: wire.Message) -> None:
        kind = message[0]
        if kind == wire.CHUNK:
            if slot := self._slots.get(message[1]):
                slot.deliver(*message[2:])
        elif kind == wire.RESULT:
            _, number, tokens, error = message
            future = self._futures.pop(number, None)
            if future and future.set_running_or_notify_cancel():
                if error:
                    future.set_exception(wire.unpack_error(error))
                else:
                    future.set_result(wire.unpack_tokens(tokens))
        elif kind == wire.FAILED:
            self._stop(wire.unpack_error(message[2]), failed=True)

    def _stop(self, reason: BaseException, failed: bool) -> None:
        with self._lock:
            if self._refusal:
                return
            self._refusal, self.failure = reason, reason if failed else None
            listeners = list(self._failure_listeners) if failed else []
        for number in self._futures.copy():
            if (future := self._futures.pop(number, None)) and future.set_running_or_notify_cancel():
                future.set_exception(reason)
        for slot in self._slots.copy().values():
            slot.deliver(None, 0, True, wire.pack_error(reason))
        for listener in listeners:
            guarded(listener, reason)
