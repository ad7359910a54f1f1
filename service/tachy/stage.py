"""The progress of one long stage of work, on standard error."""

import logging
import sys
import time
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

log = logging.getLogger("tachy")

LOG_INTERVAL_SECONDS = 10.0


class Stage:
    """A bar on a terminal. Elsewhere, a line now and then, and one at the end."""

    def __init__(self, name: str, total: float | None = None) -> None:
        self._name, self.total, self._logged = name, total, time.monotonic()
        columns = TextColumn(name), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
        self._bar = Progress(*columns, "{task.description}", console=Console(stderr=True), transient=True)
        self._task = self._bar.add_task("", total=total)
        self._on_terminal = sys.stderr.isatty()

    def __enter__(self) -> Self:
        if self._on_terminal:
            self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._on_terminal:
            self._bar.stop()

    def reach(self, done: float, note: str = "") -> None:
        self._bar.update(self._task, completed=done, total=self.total, description=note)
        if not self._on_terminal and (
            done == self.total or time.monotonic() - self._logged >= LOG_INTERVAL_SECONDS
        ):
            self._logged = time.monotonic()
            of_total = f" of {self.total:,.0f}" if self.total else ""
            log.info("%s: %s%s%s", self._name, f"{done:,.0f}", of_total, f", {note}" if note else "")
