"""How a cache-aware model's stream is cut into chunks, and where its caches lie."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tachy_engines.config import ConformerConfig, ModelConfig
from tachy_engines.graphs.mel import window_lead

LOOKBACK_FRAMES = 2
"""A frame's subsampling reads the audio of just under this many frames before it."""

Indices = NDArray[np.int32]


class Table(NamedTuple):
    """One cache of every slot. Its last row stays zero, and stands in for what is not yet filled."""

    name: str
    rows: int
    width: int
    dtype: np.dtype[Any]
    ring: bool
    """Whether a slot has a row for each cached chunk, overwritten in turn, rather than a single row."""


@dataclass(frozen=True)
class LiveLayout:
    config: ConformerConfig
    slots: int

    @classmethod
    def of(cls, model: ModelConfig, slots: int) -> "LiveLayout | None":
        """None unless every part of the encoder has a bounded view of the past and none of later chunks."""
        config = model.encoder
        if not isinstance(config, ConformerConfig) or config.mel.normalize or not config.causal_subsampling:
            return None
        left, right = config.contexts[0]
        chunked = config.chunked_attention or right == 0
        return cls(config, slots) if chunked and 0 <= right < left and config.conv_context[1] == 0 else None

    @property
    def chunk_frames(self) -> int:
        return self.config.contexts[0][1] + 1

    @property
    def chunk_samples(self) -> int:
        return self.chunk_frames * self.config.frame_samples

    @property
    def ring_chunks(self) -> int:
        return self.config.contexts[0][0] // self.chunk_frames

    @property
    def mel_frames(self) -> int:
        """How many a chunk's frames read."""
        return ((self.chunk_frames - 1 + LOOKBACK_FRAMES) << self.config.subsampling_stages) - 1

    @property
    def window_start(self) -> int:
        """The first sample that a chunk reads, pre-emphasis included, counted from the lookback's start."""
        return LOOKBACK_FRAMES * self.config.mel.hop - window_lead(self.config.mel) - 1

    @property
    def tail_samples(self) -> int:
        window = 1 + (self.mel_frames - 1) * self.config.mel.hop + self.config.mel.window_size
        return window - self.chunk_samples

    @property
    def lead_samples(self) -> int:
        """Zeros to put before a stream, so that its first chunk is as long as the rest."""
        return LOOKBACK_FRAMES * self.config.frame_samples - self.window_start - self.tail_samples

    def tables(self, dtype: DTypeLike) -> list[Table]:
        def table(name: str, width: int, dtype: DTypeLike, ring: bool = False) -> Table:
            return Table(
                name, self.slots * (self.ring_chunks if ring else 1) + 1, width, np.dtype(dtype), ring
            )

        width = self.config.width
        tables = [table("tail", self.tail_samples, np.float32)]
        for layer in range(self.config.layers):
            tables.append(table(f"keys_{layer}", self.chunk_frames * width, dtype, ring=True))
            tables.append(table(f"values_{layer}", self.chunk_frames * width, dtype, ring=True))
            tables.append(table(f"convolution_{layer}", self.config.conv_context[0] * width, dtype))
        return tables

    def address(
        self, slots: NDArray[np.int64], numbers: NDArray[np.int64], heard: NDArray[np.int64]
    ) -> dict[str, Indices]:
        """For the chunks `numbers` of streams that have `heard` samples so far:

        lengths: the samples there are, from the lookback's start.
        history: the frames before the chunk, as far as that matters.
        frames: the chunk's real frames; fewer than a chunk's only at a stream's end.
        slot_reads, ring_reads (oldest first), slot_writes, ring_writes: rows of the tables.
        """
        frame_samples, ring = self.config.frame_samples, self.ring_chunks
        before = numbers * self.chunk_frames
        lengths = np.minimum(
            heard - (before - LOOKBACK_FRAMES) * frame_samples,
            self.chunk_samples + LOOKBACK_FRAMES * frame_samples,
        )
        ends = lengths // self.config.mel.hop
        for _ in range(self.config.subsampling_stages):
            ends = ends // 2 + 1
        cached = numbers[:, None] + np.arange(-ring, 0)
        inputs = {
            "lengths": lengths,
            "history": np.minimum(before, ring * self.chunk_frames + LOOKBACK_FRAMES),
            "frames": np.clip(ends - LOOKBACK_FRAMES, 0, self.chunk_frames) * (heard >= self.config.mel.hop),
            "slot_reads": np.where(numbers > 0, slots, self.slots),
            "ring_reads": np.where(cached >= 0, slots[:, None] * ring + cached % ring, self.slots * ring),
            "slot_writes": slots,
            "ring_writes": slots * ring + numbers % ring,
        }
        return {name: value.astype(np.int32) for name, value in inputs.items()}
