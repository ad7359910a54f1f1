"""Showing slow start-up work on standard error."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

log = logging.getLogger("tachy")


@contextmanager
def progress(description: str, steps: int | None = None) -> Iterator[Callable[[], None]]:
    """A bar on a terminal, one log line elsewhere. Yields the call that marks a step as done."""
    console = Console(stderr=True)
    if not console.is_terminal:
        log.info("%s", description)
        yield lambda: None
        return
    columns = (
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as display:
        task = display.add_task(description, total=steps)
        yield lambda: display.advance(task)
