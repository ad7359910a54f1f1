"""A recognizer whose model is in another process."""

import socket
from functools import partial

from tachy.recognizer import Recognizer
from tachy.server.remote.counters import Count, SharedCounters, SharedQuota
from tachy.server.remote.proxy import RemoteScheduler


def remote_recognizer(link: socket.socket, counters: SharedCounters, worker_id: int) -> Recognizer:
    """Waits for the host's greeting. Its limit on streams counts those of the other processes too."""
    proxy = RemoteScheduler(link, counters, worker_id)
    quota = partial(SharedQuota, counters, worker_id, Count.STREAMS)
    return Recognizer(proxy.greeting.checkpoint, proxy, proxy.greeting.max_streams, quota)
