"""What a recognizer asks of a scheduler, whether the devices are in this process or in another."""

from collections.abc import Callable
from typing import Protocol

from tachy.scheduler.clip_future import ClipFuture
from tachy.scheduler.clip_queue import Priority
from tachy.scheduler.live_slot import OnTokens
from tachy_engines.backend import Clip, Samples
from tachy_engines.live_layout import LiveLayout
from tachy_engines.phrase_graph import PhraseGraph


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
