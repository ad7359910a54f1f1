"""Showing the progress of slow work on standard error."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

log = logging.getLogger("tachy")

BAR_INTERVAL_SECONDS = 0.25
LOG_INTERVAL_SECONDS = 30.0

Status = Callable[[], tuple[float | None, str]]
"""Gives the fraction done, if that is known, and a line that says so."""


@contextmanager
def showing(status: Status) -> Iterator[None]:
    """A bar on a terminal. Elsewhere, a line now and then."""
    stop = threading.Event()
    thread = threading.Thread(target=_show, args=(status, stop), name="tachy-progress", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


@contextmanager
def progress(name: str, total: float | None = None) -> Iterator[Callable[..., None]]:
    """Shows counted work. Yields `reach(count, total, note)`, which with no arguments counts one more."""
    started, done, last_note = time.perf_counter(), 0.0, ""

    def reach(count: float | None = None, new_total: float | None = None, note: str = "") -> None:
        nonlocal done, total, last_note
        done, total, last_note = done + 1 if count is None else count, new_total or total, note

    def status() -> tuple[float | None, str]:
        elapsed = time.perf_counter() - started
        if not total:
            return None, f"{name}: {clock(elapsed)} so far"
        text = f"{name}: {done:,.0f} of {total:,.0f}" + (f", {last_note}" if last_note else "")
        return done / total, text + time_left(done / total, elapsed)

    if not _on_terminal():
        log.info("%s", name)
    with showing(status):
        yield reach
    if last_note and not _on_terminal():
        log.info("%s", status()[1])


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(min(seconds, 1e9))))


def time_left(fraction: float, elapsed: float) -> str:
    """The end of a status line."""
    return f", {clock(elapsed * (1 - fraction) / fraction)} left" if 0 < fraction < 1 else ""


def _on_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


def _show(status: Status, stop: threading.Event) -> None:
    if not _on_terminal():
        while not stop.wait(LOG_INTERVAL_SECONDS):
            log.info("%s", status()[1])
    elif not stop.wait(BAR_INTERVAL_SECONDS):
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

        with Progress(
            BarColumn(bar_width=24),
            TaskProgressColumn(),
            TextColumn("{task.description}", markup=False),
            console=Console(stderr=True, soft_wrap=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
        ) as bar:
            task = bar.add_task("", total=None)
            while not stop.is_set():
                fraction, text = status()
                total = None if fraction is None else 1
                bar.update(task, total=total, completed=fraction, description=text, refresh=True)
                stop.wait(BAR_INTERVAL_SECONDS)
