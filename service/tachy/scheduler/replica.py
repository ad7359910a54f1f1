"""The one thread that owns a back end, and keeps it fed."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing
from typing import NamedTuple

from tachy.scheduler.clip_queue import Batch, ClipQueue, Priority
from tachy.scheduler.live_slot import LiveBatch, SlotPool
from tachy.system.threads import guarded
from tachy_engines.backend import Backend, Step
from tachy_engines.errors import OptionError

log = logging.getLogger("tachy")

POLL_SECONDS, POLL_SECONDS_A_ROW = 1e-4, 3e-6
"""How often to look at a busy device, as waiting on the device itself would miss work that arrives.
Each look takes the GIL from the callers, and large batches are in no such hurry."""
BULK_POLL_SECONDS = 6e-4
"""At least, for bulk work, whose batches are small just when the callers cannot keep up."""
FILE_SHARE_BESIDE_LIVE = 8
"""While streams are live, a batch of files is this many times smaller: a chunk may have to wait for it."""
LIVE_STEPS_IN_A_ROW = 4
"""Live work is always ready on a busy server, so files get a step after this many, or they would starve."""
STILL_LIVE_SECONDS = 3.0
"""Streams that send windows hold no slot. They count as live for this long after their last one."""


class BatchReport(NamedTuple):
    rows: int
    samples: int
    capacity_samples: int
    waits: list[float]
    """Seconds that each clip was queued; none for live chunks."""


class Shared:
    """What the replicas have in common. `lock` guards the queues and every slot pool."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.changed = threading.Condition(self.lock)
        self.queues: dict[Priority, ClipQueue] = {}
        self.last_live_clip = -STILL_LIVE_SECONDS
        self.stopping = False
        self.batch_listeners: list[Callable[[BatchReport], None]] = []


class Replica:
    def __init__(
        self, opener: Callable[[], Backend], shared: Shared, fail: Callable[[BaseException], BaseException]
    ) -> None:
        self.opened: Future[Backend] = Future()
        self.slots: SlotPool | None = None
        self._unanswered: deque[Batch] = deque()
        self._shared = shared
        self._fail = fail
        self._running: deque[tuple[Step, Batch | LiveBatch]] = deque()
        self._live_in_a_row = 0
        self._poll_seconds = POLL_SECONDS
        self._only_bulk = False
        self.thread = threading.Thread(target=self._run, args=[opener], name="tachy-device", daemon=True)
        self.thread.start()

    def _run(self, opener: Callable[[], Backend]) -> None:
        try:
            backend = self._open(opener)
        except BaseException as error:
            self.opened.set_exception(error)
            return
        self.opened.set_result(backend)
        try:
            with closing(backend):
                try:
                    while self._turn(backend):
                        pass
                except BaseException as error:
                    failure = self._fail(error)
                    for batch in self._unanswered:
                        for request in batch.requests:
                            request.future.set_exception(failure)
        except Exception:
            log.debug("The back end did not close cleanly", exc_info=True)

    def _open(self, opener: Callable[[], Backend]) -> Backend:
        backend, shared = opener(), self._shared
        if backend.live:
            try:
                self.slots = SlotPool(backend.live, backend.live_rows, shared.lock, shared.changed.notify_all)
            except MemoryError:
                slots = backend.live.slots
                backend.close()
                raise OptionError(f"There is no memory for {slots:,} streams. Lower max_streams.") from None
        return backend

    def _turn(self, backend: Backend) -> bool:
        """Start a batch, or else finish one, or else wait. False once there is nothing left to do."""
        running = self._running
        finished = bool(running) and running[0][0].done()
        encoder_free = not running or running[-1][0].encoded()
        with self._shared.lock:
            work = self._take(backend, encoder_free) if len(running) < backend.depth else None
            if work is None and not finished:
                if self._shared.stopping and not running:
                    return False
                self._shared.changed.wait(self._poll_seconds if running else None)
                return True
        if isinstance(work, Batch):
            self._start_clips(backend, work)
        elif work is not None:
            self._start_chunks(backend, work)
        if finished:
            self._finish_oldest()
        return True

    def _take(self, backend: Backend, encoder_free: bool) -> Batch | LiveBatch | None:
        """While the encoder is busy, work that would not fill a batch waits for company."""
        shared, slots = self._shared, self.slots
        if shared.stopping:
            return None
        windows = shared.queues.get(Priority.LIVE)
        files = next(
            (queue for queue in shared.queues.values() if queue.count and queue is not windows), None
        )
        self._only_bulk = False
        files_overdue = files is not None and self._live_in_a_row >= LIVE_STEPS_IN_A_ROW
        if not files_overdue and ((slots and slots.ready) or (windows and windows.count)):
            work = self._take_live(backend, encoder_free)
            self._live_in_a_row += work is not None
            return work
        if files is None:
            return None
        live = (slots and slots.taken) or time.monotonic() - shared.last_live_clip < STILL_LIVE_SECONDS
        if not live and not files_overdue:
            self._only_bulk = files is shared.queues[Priority.BULK]
            return files.take(only_full=not encoder_free)
        if not encoder_free and not files_overdue:
            return None
        self._live_in_a_row = 0
        rows, samples = backend.shapes[-1]
        return files.take(most_samples=rows * samples // FILE_SHARE_BESIDE_LIVE)

    def _take_live(self, backend: Backend, encoder_free: bool) -> Batch | LiveBatch | None:
        if not (self.slots and self.slots.ready):
            return self._shared.queues[Priority.LIVE].take(only_full=not encoder_free)
        if not encoder_free and len(self.slots.ready) < backend.live_rows:
            return None
        # An empty batch, if the ready slots have all closed: the caller then looks again at once.
        return self.slots.take() or Batch([], 0)

    def _start_clips(self, backend: Backend, batch: Batch) -> None:
        if not batch.requests:
            return
        now = time.monotonic()
        self._unanswered.append(batch)
        self._running.append((backend.step([request.clip for request in batch.requests]), batch))
        least = BULK_POLL_SECONDS if self._only_bulk else 0
        self._poll_seconds = max(least, POLL_SECONDS + POLL_SECONDS_A_ROW * len(batch.requests))
        if self._shared.batch_listeners:
            samples = sum(len(request.clip.samples) for request in batch.requests)
            waits = [now - request.queued_at for request in batch.requests]
            self._report(BatchReport(len(waits), samples, batch.capacity_samples, waits))

    def _start_chunks(self, backend: Backend, batch: LiveBatch) -> None:
        chunks = batch.chunks
        self._running.append((backend.step_live(chunks), batch))
        self._poll_seconds = POLL_SECONDS + POLL_SECONDS_A_ROW * len(chunks.slots)
        self._report(
            BatchReport(
                len(chunks.slots), chunks.samples.size, backend.live_rows * chunks.samples.shape[1], []
            )
        )

    def _report(self, report: BatchReport) -> None:
        for listener in self._shared.batch_listeners:
            guarded(listener, report)

    def _finish_oldest(self) -> None:
        step, work = self._running.popleft()
        results = step.result()
        if isinstance(work, Batch):
            self._unanswered.popleft()
            for request, tokens in zip(work.requests, results, strict=True):
                if isinstance(tokens, Exception):
                    request.future.set_exception(tokens)
                else:
                    request.future.set_result(tokens)
            return
        rows = zip(work.slots, work.frames_done, work.last, results, strict=True)
        for slot, frames_done, last, tokens in rows:
            if not slot.open:
                continue
            if isinstance(tokens, Exception):
                slot.open, slot.failure = False, tokens
                guarded(slot.on_tokens, None, frames_done, True)
            else:
                if last:
                    slot.open = False
                guarded(slot.on_tokens, tokens if len(tokens.ids) else None, frames_done, last)
