"""Waiting clips, and which of them make the next batch. No threads and no devices."""

from bisect import bisect_left
from collections import deque
from collections.abc import Sequence
from enum import IntEnum
from itertools import compress
from typing import NamedTuple

from tachy.scheduler.clip_future import ClipFuture
from tachy_engines.backend import BatchShape, Clip, Packing
from tachy_engines.phrase_graph import GraphRoom


class Priority(IntEnum):
    LIVE = 0
    SHORT = 1
    BULK = 2


PATIENCE = {Priority.LIVE: 1, Priority.SHORT: 3, Priority.BULK: 48}
"""How many fuller batches may pass a clip before it has to go."""
WORTH_QUEUING = 0.8
"""A batch this full gains little by waiting for more clips."""
WORTH_PACKING = 0.25
"""Likewise for a packed batch. Copying it takes over half as long as encoding it, so it must start early."""


class QueuedClip(NamedTuple):
    clip: Clip
    future: ClipFuture
    queued_at: float
    due_batch: int


class Batch(NamedTuple):
    requests: list[QueuedClip]
    capacity_samples: int


class ClipQueue:
    """The clips of one priority, in a queue for each class of lengths."""

    def __init__(self, shapes: Sequence[BatchShape], patience: int) -> None:
        self._shapes = shapes
        self._lengths = [shape.samples for shape in shapes]
        self._classes: list[deque[QueuedClip]] = [deque() for _ in shapes]
        self._patience = patience
        self._batches = 0
        self.count = 0
        self.samples = 0

    def add(self, clip: Clip, future: ClipFuture, now: float) -> None:
        queue = self._classes[bisect_left(self._lengths, len(clip.samples))]
        queue.append(QueuedClip(clip, future, now, self._batches + self._patience))
        self.count += 1
        self.samples += len(clip.samples)

    def take(self, *, only_full: bool = False, most_samples: int | None = None) -> Batch | None:
        """The fullest batch, unless a clip is overdue. Cancelled clips can leave it empty."""
        waiting = list(compress(range(len(self._classes)), self._classes))
        if not waiting:
            return None
        top = max(waiting, key=self._fill) if len(waiting) > 1 else waiting[0]
        if only_full and self._fill(top) < WORTH_QUEUING:
            return None
        if len(waiting) > 1:
            oldest = min(waiting, key=lambda index: self._classes[index][0].queued_at)
            if self._classes[oldest][0].due_batch <= self._batches:
                top = max(oldest, top) if self.count <= self._shapes[top].rows else oldest
        self._batches += 1
        rows, length = self._shapes[top]
        if most_samples is not None:
            rows = max(1, min(rows, most_samples // length))
        return Batch(self._pop(top, rows), rows * length)

    def drain(self) -> list[QueuedClip]:
        requests = [request for queue in self._classes for request in queue]
        for queue in self._classes:
            queue.clear()
        self.count = self.samples = 0
        return requests

    def _fill(self, top: int) -> float:
        """How full a batch of this class would be, when topped up with shorter clips."""
        rows, length = self._shapes[top]
        room, samples = rows, 0
        for index in range(top, -1, -1):
            taken = min(room, len(self._classes[index]))
            samples += taken * self._lengths[index]
            room -= taken
            if not room:
                break
        return samples / (rows * length)

    def _pop(self, top: int, rows: int) -> list[QueuedClip]:
        requests: list[QueuedClip] = []
        room = GraphRoom()
        for queue in self._classes[top::-1]:
            while queue and len(requests) < rows:
                if not room.admit(queue[0].clip.phrases):
                    return requests
                self._move(queue, requests)
        return requests

    def _move(self, queue: deque[QueuedClip], requests: list[QueuedClip]) -> None:
        request = queue.popleft()
        self.count -= 1
        self.samples -= len(request.clip.samples)
        if request.future.set_running_or_notify_cancel():
            requests.append(request)


class PackedQueue(ClipQueue):
    """For a device that pads nothing. Like lengths still go together: decoding waits for the longest."""

    def __init__(self, shapes: Sequence[BatchShape], packing: Packing) -> None:
        super().__init__(shapes, patience=0)
        self._packing, self._rows = packing, shapes[0].rows
        self._capacity = max(rows * samples for rows, samples in shapes)

    def take(self, *, only_full: bool = False, most_samples: int | None = None) -> Batch | None:
        """The oldest clip's class, then shorter ones and then longer ones, as far as they fit."""
        classes, (sizes, frames_of) = self._classes, self._packing
        frames = sizes[-1] if most_samples is None else min(frames_of(most_samples), sizes[-1])
        if only_full and self.count < self._rows:
            # There is no hurry, so only a size that can be filled is taken.
            frames = max((size for size in sizes if size <= frames_of(self.samples)), default=0)
        if not self.count or (only_full and frames < WORTH_PACKING * sizes[-1]):
            return None
        oldest = min(compress(range(len(classes)), classes), key=lambda index: classes[index][0].queued_at)
        frames = max(frames, frames_of(len(classes[oldest][0].clip.samples)))
        requests: list[QueuedClip] = []
        room = GraphRoom()
        for queue in classes[oldest::-1] + classes[oldest + 1 :]:
            while queue and len(requests) < self._rows:
                clip = queue[0].clip
                if (left := frames - frames_of(len(clip.samples))) < 0 or not room.admit(clip.phrases):
                    break
                frames = left
                self._move(queue, requests)
        return Batch(requests, most_samples or self._capacity)
