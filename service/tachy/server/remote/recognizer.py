"""A recognizer whose model is in another process."""

import socket
from typing import Any, cast

from tachy.live.stream import Stream, TooManyStreams
from tachy.recognizer import Recognizer
from tachy.scheduler import Scheduler
from tachy.server.remote.counters import Count, SharedCounters
from tachy.server.remote.proxy import RemoteScheduler


class RemoteRecognizer(Recognizer):
    """It waits for the host's greeting. Its limit on streams counts those of the other processes too."""

    def __init__(self, link: socket.socket, counters: SharedCounters, worker_id: int) -> None:
        proxy = RemoteScheduler(link, counters, worker_id)
        super().__init__(proxy.greeting.checkpoint, cast(Scheduler, proxy), proxy.greeting.max_streams)
        self._counters, self._worker_id = counters, worker_id

    def stream(self, **options: Any) -> Stream:
        if not self._counters.take(self._worker_id, Count.STREAMS, self.max_streams):
            raise TooManyStreams(self.max_streams)
        try:
            return super().stream(**options)
        except BaseException:
            self._counters.add(self._worker_id, Count.STREAMS, -1)
            raise

    def _stream_ended(self) -> None:
        super()._stream_ended()
        self._counters.add(self._worker_id, Count.STREAMS, -1)
