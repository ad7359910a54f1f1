"""Work for one stream, where queuing its next part may need a result of the last."""

from collections import deque
from collections.abc import Iterator
from typing import Any


class Work:
    def __init__(self, queue: "StreamQueue", parts: Iterator[Any], last_event: Any) -> None:
        self.parts = parts
        self.queued = False
        """Whether all of it is on the stream."""
        self._queue, self._last_event = queue, last_event

    def done(self) -> bool:
        self._queue.advance()
        return self.queued and self._last_event.query()

    def wait(self) -> None:
        self._queue.advance(until=self)
        if not self.done():
            self._last_event.synchronize()


class StreamQueue:
    """Works go on the stream whole and in order. They move on whenever the host asks about any of them."""

    def __init__(self) -> None:
        self._works: deque[Work] = deque()
        self._awaited: Any = None

    def add(self, parts: Iterator[Any], last_event: Any) -> Work:
        """`parts` queues the work, yields each event that it has to wait for, and records `last_event`."""
        work = Work(self, parts, last_event)
        self._works.append(work)
        self.advance()
        return work

    def advance(self, until: Work | None = None) -> None:
        """Queue all that can be queued now. It waits only as far as `until` needs."""
        while self._works:
            if self._awaited is not None and not self._awaited.query():
                if until is None or until.queued:
                    return
                self._awaited.synchronize()
            self._awaited = next(self._works[0].parts, None)
            if self._awaited is None:
                self._works.popleft().queued = True
