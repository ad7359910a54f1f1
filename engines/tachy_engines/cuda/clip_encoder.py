"""What the GPU back end asks of an encoder over whole clips, and which of the two a model gets."""

from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from tachy_engines.backend import BatchShape, Clip, Packing
from tachy_engines.cuda.engine import Engine
from tachy_engines.cuda.gpu import Gpu
from tachy_engines.cuda.lanes import Lanes
from tachy_engines.cuda.packed_encoder import PackedEncoder
from tachy_engines.cuda.plans import Plans
from tachy_engines.cuda.row_encoder import RowEncoder
from tachy_engines.graphs.conformer_packed import can_pack
from tachy_engines.live_layout import LiveLayout
from tachy_engines.options import EngineOptions


class ClipEncoder(Protocol):
    shapes: list[BatchShape]
    packing: Packing | None
    buckets: list[BatchShape]
    """A batch for each graph that is captured."""
    batch_frames: int
    """No batch has more."""
    engines: list[Engine]
    files: dict[str, Path]
    """What was built for it, other than its engines' plans."""
    lanes: Lanes

    def scratch_bytes(self) -> int: ...

    def connect(self, outputs: Sequence[int], voices: int, scratch: int, stream: Any) -> None:
        """Make a lane that ends at each of `outputs`."""

    def warm_up(self, done: Callable[[], None]) -> None:
        """Capture every bucket now, rather than when it is first launched."""

    def stage(self, lane: int, clips: Sequence[Clip], stream: Any) -> tuple[Hashable, NDArray[np.int64]]:
        """Pack and upload. Gives what to launch, and where each clip's frames start in the output."""


def open_clip_encoder(
    gpu: Gpu, plans: Plans, options: EngineOptions, live: LiveLayout | None, *, frozen: bool = False
) -> ClipEncoder:
    packs = plans.precision == "fp16" and can_pack(plans.checkpoint.config)
    return (PackedEncoder if packs else RowEncoder)(gpu, plans, options, live, frozen=frozen)
