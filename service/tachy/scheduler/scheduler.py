"""The callers' side of scheduling."""

import atexit
import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import wait

from tachy.scheduler.clip_future import ClipFuture
from tachy.scheduler.clip_queue import PATIENCE, ClipQueue, PackedQueue, Priority
from tachy.scheduler.interface import RecognizerClosed, check_fits
from tachy.scheduler.live_slot import LiveSlot, OnTokens, SlotsFull
from tachy.scheduler.replica import BatchReport, Replica, Shared
from tachy.system.threads import guarded
from tachy_engines.backend import Backend, BatchShape, Clip
from tachy_engines.errors import DeviceError, TachyError
from tachy_engines.phrase_graph import PhraseGraph

log = logging.getLogger("tachy")

PACKED_BATCHES = 8
"""Packed batches are always full. With this many queued, their clips are also of like lengths."""


class Scheduler:
    """Thread-safe. Callbacks, those of futures too, run on a device's thread and hold it up."""

    def __init__(self, openers: Sequence[Callable[[], Backend]]) -> None:
        self.failure: BaseException | None = None
        self._failure_listeners: list[Callable[[BaseException], None]] = []
        self._shared = Shared()
        self._replicas = [Replica(opener, self._shared, self._fail) for opener in openers]
        try:
            wait([replica.opened for replica in self._replicas])
        except BaseException:
            self._stop(TachyError("The start was interrupted."))
            raise
        try:
            self._backends = [replica.opened.result() for replica in self._replicas]
            shapes = _common_shapes(self._backends)
        except BaseException:
            self.close()
            raise
        self.uses_host_cores = self._backends[0].uses_host_cores
        # A CPU gains little from fuller batches, and there a clip passed over holds up words for seconds.
        most = 0 if self.uses_host_cores else PATIENCE[Priority.BULK]
        packings = [backend.packing for backend in self._backends]
        packing = min(filter(None, packings), key=lambda one: one.sizes[-1]) if all(packings) else None
        with self._shared.lock:
            self._shared.queues = {
                p: PackedQueue(shapes, packing) if packing else ClipQueue(shapes, min(PATIENCE[p], most))
                for p in Priority
            }
        # A thread that the interpreter ends while it holds a CUDA context aborts the process.
        atexit.register(self.close)
        self.devices = [backend.device for backend in self._backends]
        self.live, self.hop_seconds = self._backends[0].live, self._backends[0].hop_seconds
        self.max_clip_samples = shapes[-1].samples
        # With a batch of audio queued for each class of lengths, some class is always full.
        batches = (PACKED_BATCHES if packing else len(shapes)) + sum(
            backend.depth for backend in self._backends
        )
        self.full_queue_samples = batches * max(rows * samples for rows, samples in shapes)

    @property
    def queued_samples(self) -> int:
        return sum(queue.samples for queue in self._shared.queues.values())

    @property
    def memory_bytes(self) -> int:
        return sum(backend.memory_bytes() for backend in self._backends)

    def submit(self, clip: Clip, priority: Priority = Priority.BULK) -> ClipFuture:
        check_fits(clip.phrases, len(clip.samples), self.max_clip_samples)
        future = ClipFuture()
        shared, now = self._shared, time.monotonic()
        with shared.lock:
            if not shared.stopping:
                queue = shared.queues[priority]
                queue.add(clip, future, now)
                if priority is Priority.LIVE:
                    shared.last_live_clip = now
                # A replica sleeps only on empty queues; a busy one looks again by itself.
                if queue.count == 1 or len(self._replicas) > 1:
                    shared.changed.notify_all()
                return future
        future.set_exception(self._refusal())
        return future

    def open_slot(self, phrases: PhraseGraph | None, prompt: int, on_tokens: OnTokens) -> LiveSlot:
        """On the replica with the most room, where the stream then stays."""
        check_fits(phrases)
        pools = [replica.slots for replica in self._replicas if replica.slots]
        with self._shared.lock:
            if self._shared.stopping:
                raise self._refusal()
            pool = max(pools, key=lambda pool: len(pool.free))
            if not pool.free:
                count = sum(pool.layout.slots for pool in pools)
                raise SlotsFull(
                    f"All {count} live streams are in use. Try again later, or raise max_streams."
                )
            return pool.open(phrases, prompt, on_tokens)

    def on_batch(self, listener: Callable[[BatchReport], None]) -> None:
        self._shared.batch_listeners.append(listener)

    def on_failure(self, listener: Callable[[BaseException], None]) -> None:
        self._failure_listeners.append(listener)

    def close(self) -> None:
        """Batches on the devices finish; queued work fails."""
        atexit.unregister(self.close)
        self._stop(self._refusal())
        for replica in self._replicas:
            replica.thread.join()

    def _refusal(self) -> BaseException:
        return self.failure or RecognizerClosed()

    def _fail(self, cause: BaseException) -> BaseException:
        """A device's state is unknown after an error, so everything stops."""
        log.error("The device failed: %s", cause, exc_info=None if isinstance(cause, TachyError) else cause)
        failure = DeviceError(f"The device failed ({cause}). Start tachy again.")
        failure.__cause__ = cause
        with self._shared.lock:
            first, self.failure = self.failure is None, self.failure or failure
        if first:
            self._stop(failure)
            for listener in self._failure_listeners:
                guarded(listener, failure)
        return failure

    def _stop(self, reason: BaseException) -> None:
        with self._shared.lock:
            self._shared.stopping = True
            self._shared.changed.notify_all()
            requests = [request for queue in self._shared.queues.values() for request in queue.drain()]
            pools = [replica.slots for replica in self._replicas if replica.slots]
            slots = [slot for pool in pools for slot in pool.taken if slot.open]
            for slot in slots:
                slot.open, slot.failure = False, reason
        for request in requests:
            if request.future.set_running_or_notify_cancel():
                request.future.set_exception(reason)
        for slot in slots:
            guarded(slot.on_tokens, None, 0, True)


def _common_shapes(backends: Sequence[Backend]) -> list[BatchShape]:
    """Cards of different sizes share the classes, but not the rows."""
    return [min(shapes) for shapes in zip(*(backend.shapes for backend in backends), strict=True)]
