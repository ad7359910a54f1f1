"""The speaker head's vectors on their way to the host, for the clips that ask."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tachy_engines.backend import Clip, Tokens, with_voices
from tachy_engines.cuda.gpu import Gpu
from tachy_engines.cuda.staging import Staging
from tachy_engines.errors import ModelError


class VoiceBuffers:
    """The encoder writes them all to one place, so a batch's come down before the next one is encoded."""

    def __init__(
        self, gpu: Gpu, frames: int, width: int, dtype: np.dtype[Any], twin_of: "VoiceBuffers | None"
    ) -> None:
        """`width` is 0 for a model with no head."""
        fields = {"voices": (dtype, (frames, max(width, 1)))}
        self._staging: Staging = Staging(gpu, fields, twin_of.address if twin_of else None)
        self.address: int = self._staging.device
        self._has_head = width > 0
        self._wanted: dict[int, slice] = {}

    def download(
        self, clips: Sequence[Clip], places: NDArray[np.int64], counts: NDArray[np.int64], stream: Any
    ) -> None:
        rows = [row for row, clip in enumerate(clips) if clip.voices] if self._has_head else []
        self._wanted = {row: slice(places[row], places[row] + counts[row]) for row in rows}
        if rows and (size := self._staging.host["voices"][: self._wanted[rows[-1]].stop].nbytes):
            self._staging.download(size, stream)

    def add_to(self, results: list[Tokens | ModelError]) -> None:
        """Copied out, so that the buffers may be used again."""
        while self._wanted:
            row, frames = self._wanted.popitem()
            if isinstance(tokens := results[row], Tokens):
                results[row] = with_voices(tokens, self._staging.host["voices"][frames].astype(np.float16))
