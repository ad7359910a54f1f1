"""A limit on how many of something are open at once."""

import threading


class Quota:
    """For one process. A server's workers have a subclass that counts for all of them."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._used = 0
        self._lock = threading.Lock()

    @property
    def used(self) -> int:
        """By this process."""
        return self._used

    def take(self) -> bool:
        with self._lock:
            free = self._used < self.limit
            self._used += free
        return free

    def give_back(self) -> None:
        with self._lock:
            self._used -= 1
