"""A model's frozen encoder on its own, for alignment and adaptation."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from tachy_engines.backend import Clip
from tachy_engines.cache import cache_in_use
from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.chunk_size import with_chunk_size
from tachy_engines.devices import resolve_devices
from tachy_engines.options import EngineOptions


class FrozenEncoder(Protocol):
    longest: int
    """The most samples in one clip."""

    def encode(self, clips: Sequence[Clip]) -> list[NDArray[np.float32]]:
        """[frames, width] for each of any number of clips: before `joint.enc`, and before an adapter."""

    def close(self) -> None: ...


@contextmanager
def open_encoder(checkpoint: Checkpoint, device: str, options: EngineOptions) -> Iterator[FrozenEncoder]:
    """On the first device that `device` names. Only the calling thread may use it."""
    checkpoint = with_chunk_size(checkpoint, options.chunk_ms)
    device = resolve_devices(device, options.precision)[0]
    encoder: FrozenEncoder
    if device == "cpu":
        from tachy_engines.cpu.encoder import CpuEncoder

        encoder = CpuEncoder(checkpoint, options, frozen=True)
    else:
        from tachy_engines.cuda.frozen_encoder import CudaFrozenEncoder

        with cache_in_use():
            encoder = CudaFrozenEncoder(checkpoint, int(device.removeprefix("cuda:")), options)
    with closing(encoder):
        yield encoder
