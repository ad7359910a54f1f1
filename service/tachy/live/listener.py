"""What a stream asks of a model, whether or not the model keeps caches."""

from typing import ClassVar, Protocol

from tachy.live.utterances import Utterances
from tachy.pipeline.pipeline import Pipeline
from tachy.text.transcript import Word
from tachy_engines.backend import Samples
from tachy_engines.phrase_graph import PhraseGraph


class Sink(Protocol):
    """The stream, as its listener sees it."""

    _utterances: Utterances

    def _advanced(self, until: float) -> None:
        """Nothing new was heard."""

    def _heard(self, settled: list[Word], tentative: list[Word], until: float) -> bool:
        """See `Utterances.hear`."""

    def _flushed(self, settled: list[Word]) -> None:
        """The last call, in answer to `finish`."""

    def fail(self, error: BaseException) -> None: ...


class Listener(Protocol):
    """Hears a stream from sample `offset` to the next `finalize`. No call blocks or keeps samples."""

    MIN_PAUSE: ClassVar[float]
    """A shorter gap between words does not show that the speaker paused."""
    GROWING: ClassVar[bool]

    def __init__(
        self, pipeline: Pipeline, phrases: PhraseGraph | None, prompt: int, offset: int, sink: Sink
    ) -> None: ...

    def feed(self, samples: Samples) -> None:
        """Samples that are not numbers, or far past full scale, count as silence."""

    def finish(self) -> None: ...

    def release(self) -> None: ...
