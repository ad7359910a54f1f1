"""How a model is to be run."""

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple, get_args

from tachy_engines.errors import OptionError

Precision = Literal["fp16", "fp32", "int8"]

DEFAULT_CLIP_SECONDS = 40.0
DEFAULT_STREAMS = 256
INT8_NEEDS_CPU = "int8 runs on the CPU only. Use --device cpu, or leave out the precision."


@dataclass(frozen=True)
class EngineOptions:
    """Each field is also a keyword of `tachy.load`, a flag of the commands and an arg on Ray Serve.

    None is "not given", which leaves the choice to a built folder or else to the back end.
    """

    precision: Annotated[
        Precision | None, "By default fp16 on a GPU and fp32 on the CPU. int8 is a lighter mode for the CPU."
    ] = None
    max_clip_seconds: Annotated[float | None, "Longer audio is cut into pieces. By default 40."] = None
    batch_seconds: Annotated[float | None, "Audio in one batch. By default sized to the device."] = None
    memory_gb: Annotated[float | None, "A budget for GPU memory. By default what is free."] = None
    threads: Annotated[int | None, "CPU threads for one replica. By default one a core."] = None
    chunk_ms: Annotated[int | None, "A cache-aware model's chunk, or else the live hop."] = None
    max_streams: Annotated[int, "Live streams that one replica holds."] = DEFAULT_STREAMS

    def __post_init__(self) -> None:
        if self.precision not in (None, *get_args(Precision)):
            raise OptionError(f"Unknown precision {self.precision!r}. Use fp16, fp32 or int8.")
        if self.max_clip_seconds is not None and not 1 <= self.max_clip_seconds <= 400:
            raise OptionError(f"max_clip_seconds is {self.max_clip_seconds}. Use 1 to 400.")
        for name in ("batch_seconds", "memory_gb", "threads", "chunk_ms", "max_streams"):
            value = getattr(self, name)
            if value is not None and not 0 < value < float("inf"):
                raise OptionError(f"{name} is {value}. Use a positive number, or leave it out.")


class ModelChoice(NamedTuple):
    """What `tachy.load` is given, as one value."""

    model: str
    device: str
    engine: EngineOptions
