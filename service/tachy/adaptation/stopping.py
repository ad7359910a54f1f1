"""Ctrl-C or SIGTERM as a request to stop, so that work under way can be kept."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def deferring_a_stop() -> Iterator[list[int]]:
    """The list gets the first signal's number. A second signal interrupts at once. For the main thread."""
    received: list[int] = []

    def note(number: int, _: object) -> None:
        if received:
            raise KeyboardInterrupt
        received.append(number)

    earlier = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
