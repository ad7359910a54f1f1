"""The tokens that a queued clip will get."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError

from tachy.system.threads import guarded
from tachy_engines.backend import Tokens


class ClipFuture:
    """Like a `concurrent.futures.Future`, whose condition variable would be a tenth of a clip's cost.

    It needs no lock: only one thread can delete an attribute, or pop a given callback.
    """

    __slots__ = ("_callbacks", "_outcome", "_queued")

    def __init__(self) -> None:
        self._queued = True
        self._outcome: Tokens | BaseException | None = None
        self._callbacks: list[Callable[[ClipFuture], object]] = []

    def set_running_or_notify_cancel(self) -> bool:
        """False if it was cancelled. Otherwise it no longer can be."""
        try:
            del self._queued
        except AttributeError:
            return False
        return True

    def cancel(self) -> bool:
        if self._outcome is None and self.set_running_or_notify_cancel():
            self.set_exception(CancelledError())
        return self.cancelled()

    def cancelled(self) -> bool:
        return isinstance(self._outcome, CancelledError)

    def set_result(self, outcome: Tokens | BaseException) -> None:
        self._outcome = outcome
        while self._callbacks:
            try:
                callback = self._callbacks.pop(0)
            except IndexError:
                return
            guarded(callback, self)

    set_exception = set_result

    def add_done_callback(self, callback: Callable[["ClipFuture"], object]) -> None:
        self._callbacks.append(callback)
        if self._outcome is not None:
            self.set_result(self._outcome)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        if self._outcome is None:
            done = threading.Event()
            self.add_done_callback(lambda _: done.set())
            if not done.wait(timeout):
                raise TimeoutError
        return self._outcome if isinstance(self._outcome, BaseException) else None

    def result(self, timeout: float | None = None) -> Tokens:
        if error := self.exception(timeout):
            raise error
        return self._outcome  # type: ignore[return-value]
