"""A limit on how fast one client is served."""

from time import monotonic


class Allowance:
    """Each piece of work has a price in seconds, and a second's worth is earned each second."""

    __slots__ = ("_burst", "_paid_until")

    def __init__(self, burst_seconds: float) -> None:
        """`burst_seconds` is the most that can be saved up, and what there is at first."""
        self._burst, self._paid_until = burst_seconds, float("-inf")

    def spend(self, seconds: float) -> float:
        """How long to rest before the next piece of work. Zero or less while savings last."""
        now = monotonic()
        self._paid_until = max(self._paid_until, now - self._burst) + seconds
        return self._paid_until - now
