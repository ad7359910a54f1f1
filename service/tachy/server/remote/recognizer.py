"""A recognizer whose model is in another process."""

import socket
from typing import Any, cast

from tachy.live.stream import Stream, TooManyStreams
from tachy.recognizer import Recognizer
from tachy.scheduler import Scheduler
from tachy.server.remote.counters import Board, Count
from tachy.server.remote.proxy import RemoteScheduler


class RemoteRecognizer(Recognizer):
    """It waits for the host's greeting. Its limit on streams counts those of the other processes too."""

    def __init__(self, link: socket.socket, board: Board, row: int) -> None:
        proxy = RemoteScheduler(link, board, row)
        super().__init__(proxy.greeting.checkpoint, cast(Scheduler, proxy), proxy.greeting.max_streams)
        self._board, self._row = board, row

    def stream(self, **options: Any) -> Stream:
        if not self._board.take(self._row, Count.STREAMS, self.max_streams):
            raise TooManyStreams(self.max_streams)
        try:
            return super().stream(**options)
        except BaseException:
            self._board.add(self._row, Count.STREAMS, -1)
            raise

    def _stream_ended(self) -> None:
        super()._stream_ended()
        self._board.add(self._row, Count.STREAMS, -1)
