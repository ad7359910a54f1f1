"""A worker's recognizer, whose model is in the main process."""

import socket
from functools import partial

from tachy.recognizer import Recognizer
from tachy.scheduler.remote.counters import Count, SharedCounters, SharedQuota
from tachy.scheduler.remote.proxy import RemoteScheduler


def remote_recognizer(link: socket.socket, counters: SharedCounters, worker_id: int) -> Recognizer:
    """Waits for the host's greeting. Its limit on streams counts those of the other processes too."""
    proxy = RemoteScheduler(link, counters, worker_id)  # type: ignore[abstract]
    quota = partial(SharedQuota, counters, worker_id, Count.STREAMS)
    checkpoint, _, max_streams, labels_speakers = proxy.greeting
    return Recognizer(checkpoint, proxy, max_streams, quota, labels_speakers)
