"""What the main process and a worker say to each other, apart from the scheduler's traffic."""

from enum import Enum, auto
from typing import NamedTuple

from tachy.api.settings import ServerSettings


class Assignment(NamedTuple):
    """A worker's first message. `listener`, `link` and `counters` are descriptors that it has inherited."""

    settings: ServerSettings
    worker_id: int
    workers: int
    listener: int
    link: int
    counters: int


class Control(Enum):
    """Every later message is one of these and a value."""

    READY = auto()
    STOP = auto()
    SNAPSHOT = auto()
    """A worker's metrics."""
    SCRAPE = auto()
    """The same, from a worker that was asked for /metrics. The answer has the snapshots of all processes."""
