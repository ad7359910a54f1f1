"""How a model is to be run."""

from dataclasses import dataclass
from typing import Literal

from tachy_engines.errors import OptionError

Precision = Literal["fp16", "fp32"]


@dataclass(frozen=True)
class EngineOptions:
    precision: Precision | None = None
    """By default fp16 on a GPU. The CPU runs fp32 only."""
    max_clip_seconds: float = 40.0
    """The longest audio that the encoder takes in one piece."""
    batch_seconds: float | None = None
    """Padded audio in one batch. By default sized to the device."""
    memory_gb: float | None = None
    """A budget for GPU memory. By default what is free."""
    threads: int | None = None
    """CPU threads for one replica. By default one for each core."""
    chunk_ms: int | None = None
    """Which of a cache-aware model's chunk sizes to use. By default its first."""
    max_streams: int = 256
    """Live streams that one replica holds."""

    def __post_init__(self) -> None:
        if self.precision not in (None, "fp16", "fp32"):
            raise OptionError(f"Unknown precision {self.precision!r}. Use fp16 or fp32.")
        if not 1 <= self.max_clip_seconds <= 400:
            raise OptionError(f"max_clip_seconds is {self.max_clip_seconds}. Use 1 to 400.")
        for name in ("batch_seconds", "memory_gb", "threads", "chunk_ms", "max_streams"):
            value = getattr(self, name)
            if value is not None and not 0 < value < float("inf"):
                raise OptionError(f"{name} is {value}. Use a positive number, or leave it out.")
