"""The CPU behind the seam. A step is over when it returns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tachy_engines.backend import Chunks, Clip, Packing, Tokens, with_voices
from tachy_engines.batch_shapes import batch_shapes
from tachy_engines.checkpoints.checkpoint import Checkpoint
from tachy_engines.chunk_size import hop_seconds
from tachy_engines.config import SAMPLE_RATE
from tachy_engines.cpu.encoder import CpuEncoder
from tachy_engines.cpu.greedy import Cursor, GreedySearch
from tachy_engines.cpu.live_encoder import CpuLiveEncoder
from tachy_engines.live_layout import LiveLayout
from tachy_engines.options import EngineOptions

BATCH_SECONDS = 40.0
"""Larger batches gain little on a CPU, and a batch cannot be interrupted for more urgent work."""
HOP_SECONDS = 2.4
"""Two cores keep up with one stream of a 0.6B model at this hop."""


@dataclass(frozen=True)
class FinishedStep:
    tokens: list[Tokens]

    def encoded(self) -> bool:
        return True

    def done(self) -> bool:
        return True

    def result(self) -> list[Tokens]:
        return self.tokens


class CpuBackend:
    device = "cpu"
    depth = 1
    packing: Packing | None = None
    uses_host_cores = True
    live_rows = 64

    def __init__(self, checkpoint: Checkpoint, options: EngineOptions) -> None:
        self._encoder = CpuEncoder(checkpoint, options)
        self._search = GreedySearch(checkpoint, options)
        batch_samples = round((options.batch_seconds or BATCH_SECONDS) * SAMPLE_RATE)
        self.shapes = batch_shapes(checkpoint.config, self._encoder.longest, batch_samples, growth=1.3)
        self.live = LiveLayout.of(checkpoint.config, options.max_streams)
        self._live_encoder = self.live and CpuLiveEncoder(checkpoint, self.live, options)
        self.hop_seconds = hop_seconds(checkpoint.config, options.chunk_ms, HOP_SECONDS)
        self._cursors: dict[int, Cursor] = {}

    def step(self, clips: Sequence[Clip]) -> FinishedStep:
        heard = self._encoder.hear(clips)
        decoded = self._search.decode([row.encoded for row in heard], [clip.phrases for clip in clips])
        return FinishedStep(
            [
                tokens if row.voices is None else with_voices(tokens, row.voices.astype(np.float16))
                for tokens, row in zip(decoded, heard, strict=True)
            ]
        )

    def step_live(self, chunks: Chunks) -> FinishedStep:
        assert self.live and self._live_encoder
        for slot in chunks.slots[chunks.numbers == 0].tolist():
            self._cursors[slot] = self._search.start()
        cursors = [self._cursors[slot] for slot in chunks.slots.tolist()]
        first_frames = (chunks.numbers * self.live.chunk_frames).tolist()
        encoded = self._live_encoder.encode(chunks)
        return FinishedStep(self._search.decode(encoded, chunks.phrases, cursors, first_frames))

    def memory_bytes(self) -> int:
        return 0

    def close(self) -> None:
        del self._encoder, self._search, self._live_encoder
