"""Threads that run tasks in order of arrival."""

import logging
import os
import threading
from collections.abc import Callable
from queue import SimpleQueue

log = logging.getLogger("tachy")


class ThreadPool:
    """Unlike an executor's, `run` is cheap enough for a device's thread, and a task that is stuck reading
    a pipe does not keep the process from exiting."""

    def __init__(self, count: int, name: str) -> None:
        self.count = count
        self._tasks: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self.run: Callable[[Callable[[], object]], None] = self._tasks.put
        self._threads = [threading.Thread(target=self._work, name=name, daemon=True) for _ in range(count)]
        for thread in self._threads:
            thread.start()

    def close(self, wait_seconds: float = 1.0) -> None:
        """Run what is queued, then stop."""
        self._tasks.put(None)
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join(wait_seconds)

    def _work(self) -> None:
        while (task := self._tasks.get()) is not None:
            guarded(task)
            del task  # It may hold audio, and the next one may be long in coming.
        self._tasks.put(None)


def guarded(callback: Callable[..., object], *arguments: object) -> None:
    """One caller's fault must not stop a thread that serves the others."""
    try:
        callback(*arguments)
    except Exception:
        log.exception("A callback failed on the thread %s", threading.current_thread().name)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
