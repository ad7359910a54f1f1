"""The scheduler's side: it does what its proxies ask, and spends as little of the GIL on it as it can."""

import logging
import socket
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from queue import Empty, SimpleQueue

from tachy.scheduler import AnyScheduler, Priority, Scheduler
from tachy.scheduler.clip_future import ClipFuture
from tachy.scheduler.remote import wire
from tachy.scheduler.remote.counters import Count, HostValue, SharedCounters
from tachy.scheduler.remote.host_slots import HostedSlot, Slots
from tachy.system.processes import frame, receive_frame, send_some
from tachy_engines.backend import Clip, Samples
from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.phrase_graph import PhraseGraph

log = logging.getLogger("tachy")

IDLE_SECONDS = 0.05
"""Cancelled clips leave the queue unannounced, so its length is published at least this often."""
RETRY_SECONDS = 0.002
"""For a proxy whose socket was full. Waiting for it would hold up the others."""
_PRIORITIES = {int(priority): priority for priority in Priority}

SharedSamples = Callable[[int, int], Samples]
"""Gives so many samples from a place in the memory that a proxy shares."""


class Host:
    """One thread reads each link, and one writes to all of them."""

    def __init__(
        self,
        scheduler: AnyScheduler,
        counters: SharedCounters,
        checkpoint: Checkpoint,
        labels_speakers: bool,
        max_streams: int = 0,
    ) -> None:
        assert isinstance(scheduler, Scheduler)
        self.scheduler, self.counters, self.slots = scheduler, counters, Slots(scheduler)
        self._greeting = wire.Greeting(
            # A fresh vocabulary has none of the cached tokenizers, which do not pickle.
            replace(checkpoint, weights={}, vocabulary=replace(checkpoint.vocabulary)),
            {name: getattr(scheduler, name) for name in AnyScheduler.__annotations__},
            max_streams,
            labels_speakers,
        )
        self._proxies: tuple[ProxyLink, ...] = ()
        self._changing = threading.Lock()
        self._calls: SimpleQueue[None] = SimpleQueue()
        self._called = self._closed = False
        scheduler.on_batch(lambda _: self.publish_queue())
        scheduler.on_failure(self._announce_failure)
        threading.Thread(target=self._write, name="tachy-to-proxies", daemon=True).start()

    def attach(self, link: socket.socket, worker_id: int, shared: SharedSamples | None = None) -> None:
        proxy = ProxyLink(self, link, worker_id, shared, self._wake)
        proxy.post((wire.GREETING, 0, self._greeting))
        with self._changing:
            self._proxies += (proxy,)
        self._wake()
        if self.scheduler.failure:
            self._announce_failure(self.scheduler.failure)

    def detach(self, worker_id: int) -> None:
        """Returns when the proxy's clips are cancelled and its slots are free."""
        with self._changing:
            leaving = [proxy for proxy in self._proxies if proxy.worker_id == worker_id]
            self._proxies = tuple(proxy for proxy in self._proxies if proxy.worker_id != worker_id)
        for proxy in leaving:
            proxy.close()

    def close(self) -> None:
        self._closed = True
        for proxy in self._proxies:
            self.detach(proxy.worker_id)

    def publish_queue(self) -> None:
        self.counters[HostValue.QUEUED_SAMPLES] = self.scheduler.queued_samples

    def _announce_failure(self, error: BaseException) -> None:
        for proxy in self._proxies:
            proxy.post((wire.FAILED, 0, wire.pack_error(error)))

    def _wake(self) -> None:
        """The caller keeps the GIL, so the writer finds the whole of a batch's results."""
        if not self._called:
            self._called = True
            self._calls.put(None)

    def _write(self) -> None:
        behind = False
        while not self._closed:
            with suppress(Empty):
                self._calls.get(timeout=RETRY_SECONDS if behind else IDLE_SECONDS)
            self._called = False
            self.publish_queue()
            behind = False in [proxy.flush() for proxy in self._proxies]


class ProxyLink:
    """One proxy's clips, slots and graphs."""

    def __init__(
        self,
        host: Host,
        link: socket.socket,
        worker_id: int,
        shared: SharedSamples | None,
        wake: Callable[[], None],
    ) -> None:
        self.worker_id = worker_id
        self.outbox: deque[wire.Message] = deque()
        self._host, self._link, self._shared, self._wake = host, link, shared, wake
        self._unsent: list[memoryview] = []
        self._futures: dict[int, ClipFuture] = {}
        self._slots: dict[int, HostedSlot] = {}
        self._graphs: dict[int | None, PhraseGraph | None] = {None: None}
        self._reader = threading.Thread(target=self._read, name="tachy-from-proxy", daemon=True)
        self._reader.start()

    def post(self, message: wire.Message) -> None:
        self.outbox.append(message)
        self._wake()

    def flush(self) -> bool:
        """Whether all has been sent."""
        if outbox := self.outbox:
            self._unsent += frame([outbox.popleft() for _ in range(len(outbox))])
        try:
            while self._unsent:
                send_some(self._link, self._unsent, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return False
        except OSError:
            self._unsent.clear()
        return True

    def close(self) -> None:
        self._hang_up()
        self._reader.join()
        self._link.close()

    def _hang_up(self) -> None:
        with suppress(OSError):
            self._link.shutdown(socket.SHUT_RDWR)

    def _read(self) -> None:
        try:
            while True:
                self._handle(*receive_frame(self._link))
        except OSError:
            pass
        except Exception:
            log.exception("A worker's message could not be followed")
        self._hang_up()
        for future in self._futures.copy().values():
            future.cancel()
        for slot in self._slots.values():
            self._host.slots.release(slot)

    def _handle(self, messages: list[wire.Message], audio: Samples) -> None:
        host, start, clip_samples = self._host, 0, 0
        for message in messages:
            kind, number = message[0], message[1]
            if kind == wire.FEED:
                self._slots[number].feed(audio[start : start + message[2]])
                start += message[2]
            elif kind == wire.CLIP:
                _, _, count, place, graph, prompt, voices, priority = message
                if place is None:
                    samples = audio[start : start + count]
                    start += count
                else:
                    assert self._shared
                    samples = self._shared(place, count)
                clip = Clip(samples, self._graphs[graph], prompt, voices)
                future = self._futures[number] = host.scheduler.submit(clip, _PRIORITIES[priority])
                future.add_done_callback(partial(self._answer, number))
                clip_samples += count
            elif kind == wire.CANCEL:
                if waiting := self._futures.get(number):
                    waiting.cancel()
            elif kind == wire.OPEN:
                slot = self._slots[number] = HostedSlot(
                    number, self._graphs[message[2]], message[3], self.post
                )
                host.slots.open(slot)
            elif kind == wire.FINISH:
                self._slots[number].finish()
            elif kind == wire.RELEASE:
                host.slots.release(self._slots.pop(number))
            elif kind == wire.GRAPH:
                self._graphs[number] = message[2]
            elif kind == wire.FORGET:
                del self._graphs[number]
        if clip_samples:
            host.publish_queue()
            host.counters.add(self.worker_id, Count.SAMPLES_ARRIVED, clip_samples)

    def _answer(self, number: int, future: ClipFuture) -> None:
        del self._futures[number]
        if future.cancelled():
            return
        if error := future.exception():
            self.post((wire.RESULT, number, None, wire.pack_error(error)))
        else:
            self.post((wire.RESULT, number, wire.pack_tokens(future.result()), None))
