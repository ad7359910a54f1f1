"""Waking threads and coroutines from a device's thread."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial


class Wakeup:
    """Whoever changes what a condition reads calls `notify` afterwards."""

    __slots__ = ("waiters",)

    def __init__(self) -> None:
        self.waiters: list[Callable[[], object]] = []

    def notify(self) -> None:
        for wake in self.waiters.copy():
            wake()

    def wait(self, condition: Callable[[], object]) -> None:
        event = threading.Event()
        self.waiters.append(event.set)
        try:
            while not condition():
                event.wait()
                event.clear()
        finally:
            self.waiters.remove(event.set)

    async def wait_async(self, condition: Callable[[], object]) -> None:
        loop = asyncio.get_running_loop()
        mailbox = getattr(_this_thread, "mailbox", None)
        if mailbox is None or mailbox.loop is not loop:
            mailbox = _this_thread.mailbox = _Mailbox(loop)
        while True:
            future = loop.create_future()
            wake = partial(mailbox.post, future)
            self.waiters.append(wake)
            try:
                if condition():
                    return
                await future
            finally:
                self.waiters.remove(wake)


class _Mailbox:
    """Wakes an event loop once for a whole batch of streams, as each wake-up is a system call."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self._futures: deque[asyncio.Future[None]] = deque()
        self._called = False

    def post(self, future: asyncio.Future[None]) -> None:
        self._futures.append(future)
        if not self._called:
            self._called = True
            with suppress(RuntimeError):  # The loop has closed, and nobody is left to wake.
                self.loop.call_soon_threadsafe(self._deliver)

    def _deliver(self) -> None:
        self._called = False
        while self._futures:
            future = self._futures.popleft()
            if not future.done():
                future.set_result(None)


_this_thread = threading.local()
