"""What a stream asks of a model, whether or not the model keeps caches."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple, Protocol

from tachy.live.levels import Levels
from tachy.pipeline.pipeline import Pipeline
from tachy.pipeline.request import PreparedRequest
from tachy.pipeline.voice_track import VoiceTrack
from tachy.text.transcript import Word
from tachy_engines.backend import Samples


class Heard(NamedTuple):
    """All that a listener ever tells its stream."""

    until: float
    """How far it has listened, in seconds of the stream."""
    settled: list[Word]
    """New words that will not change."""
    tentative: list[Word] | None
    """They replace the last ones. None if only time has passed."""
    language: str | None = None
    paused: bool = False
    """The audio has been quiet for the turn's `pause`, and every word before that is settled."""
    attached: bool = False
    """The first word continues the last final one."""
    last: bool = False
    """It answers `finish`."""
    error: BaseException | None = None


class Turn(NamedTuple):
    """A listener's part of a stream: from sample `offset` to the next `finalize`."""

    request: PreparedRequest
    offset: int
    pause: float
    """The seconds of quiet after which words are made final."""
    levels: Levels
    report: Callable[[Heard], bool]
    """True if a growing word was made final as it stood."""
    voices: VoiceTrack | None = None
    """If speakers are wanted, it gets each window's vectors before the window's words are reported."""


class Listener(Protocol):
    """No call blocks, or keeps the caller's samples."""

    MIN_PAUSE: ClassVar[float]
    """A shorter pause ends no utterance."""
    GROWING: ClassVar[bool]
    """There is at most one tentative word, and it can only be added to."""

    def __init__(self, pipeline: Pipeline, turn: Turn) -> None: ...

    def feed(self, samples: Samples) -> None:
        """Samples that are not numbers, or far past full scale, count as silence."""

    def finish(self) -> None: ...

    def release(self) -> None: ...
