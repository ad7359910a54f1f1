"""What the main process and a worker say to each other, apart from the scheduler's traffic."""

from enum import Enum, auto
from typing import NamedTuple

from tachy.api.settings import ServerSettings


class Assignment(NamedTuple):
    """A worker's first message. `listener`, `link` and `board` are descriptors that it has inherited."""

    settings: ServerSettings
    row: int
    listener: int
    link: int
    board: int


class Word(Enum):
    """Every later message is one of these and a value."""

    READY = auto()
    STOP = auto()
    ASK = auto()
    """A worker wants everyone's figures. The value numbers the question."""
    SURVEY = auto()
    """The main process wants this worker's."""
    FIGURES = auto()
    ANSWER = auto()
    """The question's number, and each process's figures."""
