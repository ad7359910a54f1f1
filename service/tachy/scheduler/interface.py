"""What a recognizer asks of a scheduler, whether the devices are in this process or in another."""

from collections.abc import Callable
from typing import Protocol

from tachy.scheduler.clip_future import ClipFuture
from tachy.scheduler.clip_queue import Priority
from tachy.scheduler.live_slot import OnTokens
from tachy_engines.backend import Clip, Samples
from tachy_engines.errors import OptionError, TachyError
from tachy_engines.live_layout import LiveLayout
from tachy_engines.phrase_graph import MAX_GRAPH_BYTES, PhraseGraph


class RecognizerClosed(TachyError):
    def __init__(self) -> None:
        super().__init__("The recognizer is closed. Load the model again.")


def check_fits(phrases: PhraseGraph | None, samples: int = 0, max_samples: int = 0) -> None:
    if samples > max_samples:
        raise ValueError(f"A clip of {samples} samples has to be cut to {max_samples}.")
    if phrases is not None and phrases.nbytes > MAX_GRAPH_BYTES:
        raise OptionError("The list of phrases to boost is too long. Use fewer or shorter phrases.")


class AnySlot(Protocol):
    failure: BaseException | None

    def feed(self, samples: Samples) -> None: ...

    def finish(self) -> None: ...

    def release(self) -> None: ...


class AnyScheduler(Protocol):
    devices: list[str]
    uses_host_cores: bool
    live: LiveLayout | None
    hop_seconds: float
    max_clip_samples: int
    full_queue_samples: int
    """With this much audio queued, the devices always get full batches."""
    failure: BaseException | None

    @property
    def queued_samples(self) -> int: ...

    def submit(self, clip: Clip, priority: Priority = ...) -> ClipFuture: ...

    def open_slot(self, phrases: PhraseGraph | None, prompt: int, on_tokens: OnTokens) -> AnySlot: ...

    def on_failure(self, listener: Callable[[BaseException], None]) -> None: ...

    def close(self) -> None: ...
