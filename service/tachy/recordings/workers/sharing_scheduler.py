"""A worker's scheduler. On a socket, each clip would cost the owner a copy and fresh pages."""

import socket
import threading
from dataclasses import replace
from functools import partial

import numpy as np

from tachy.recordings.workers.shared_audio import SharedArray, SharedAudio
from tachy.scheduler import Priority
from tachy.scheduler.clip_future import ClipFuture
from tachy.scheduler.remote.counters import SharedCounters
from tachy.scheduler.remote.proxy import RemoteScheduler
from tachy_engines.backend import Clip


class SharingScheduler(RemoteScheduler):
    """It copies a clip to the shared memory, unless it is there already or there is no room."""

    def __init__(
        self, link: socket.socket, counters: SharedCounters, worker_id: int, memory: SharedAudio
    ) -> None:
        super().__init__(link, counters, worker_id, memory.samples)
        self._memory, self._reserving = memory, threading.Lock()

    def submit(self, clip: Clip, priority: Priority = Priority.BULK) -> ClipFuture:
        samples, place = np.ascontiguousarray(clip.samples, np.float32), None
        if self._place_of(samples) is None:
            with self._reserving:
                place = self._memory.reserve(samples)
        if place is None:
            return super().submit(clip, priority)
        shared = self._memory.view(place)
        shared[:] = samples
        future = super().submit(replace(clip, samples=shared), priority)
        future.add_done_callback(partial(self._free, place))
        return future

    def _free(self, place: SharedArray, _: ClipFuture) -> None:
        """The device may still read a cancelled clip, but no one wants its tokens."""
        with self._reserving:
            self._memory.release(place)
