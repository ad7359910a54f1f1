"""How a cache-aware model's stream is cut into chunks, and where its caches lie."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tachy_engines.config import ConformerConfig, ModelConfig

LOOKBACK_FRAMES = 2
"""A frame's subsampling reads the audio of just under this many frames before it."""

Indices = NDArray[np.int32]


class Table(NamedTuple):
    """One cache of every slot: [slots, ring, groups, piece]. Chunk n overwrites place n mod ring.

    The encoder reads a batch's rows as [rows, groups, ring + 1, piece]: oldest first, then zeros in the
    new chunk's place. What precedes a stream's start is zeros too, so a slot needs no clearing.
    """

    name: str
    ring: int
    groups: int
    piece: int
    dtype: np.dtype[Any]

    @property
    def read_shape(self) -> tuple[int, int, int]:
        return self.groups, self.ring + 1, self.piece

    @property
    def chunk_bytes(self) -> int:
        return self.groups * self.piece * self.dtype.itemsize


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
        return LOOKBACK_FRAMES * self.config.mel.hop - self.config.mel.window_lead - 1

    @property
    def tail_samples(self) -> int:
        window = 1 + (self.mel_frames - 1) * self.config.mel.hop + self.config.mel.window_size
        return window - self.chunk_samples

    @property
    def lead_samples(self) -> int:
        """Zeros to put before a stream, so that its first chunk is as long as the rest."""
        return LOOKBACK_FRAMES * self.config.frame_samples - self.window_start - self.tail_samples

    def tables(self, dtype: DTypeLike) -> list[Table]:
        config, frames, bulk = self.config, self.chunk_frames, np.dtype(dtype)
        head_piece = frames * config.width // config.heads
        conv_ring = -(-config.conv_context[0] // frames)
        tables = [
            Table(
                "audio",
                -(-self.tail_samples // self.chunk_samples),
                1,
                self.chunk_samples,
                np.dtype(np.float32),
            )
        ]
        for layer in range(config.layers):
            tables.append(Table(f"keys_{layer}", self.ring_chunks, config.heads, head_piece, bulk))
            tables.append(Table(f"values_{layer}", self.ring_chunks, config.heads, head_piece, bulk))
            tables.append(Table(f"convolution_{layer}", conv_ring, 1, frames * config.width, bulk))
        return tables

    def place(self, numbers: NDArray[np.int64], heard: NDArray[np.int64]) -> dict[str, Indices]:
        """For the chunks `numbers` of streams that have `heard` samples so far:

        lengths: the samples there are, from the lookback's start.
        history: the frames before the chunk, as far as that matters.
        frames: the chunk's real frames; fewer than a chunk's only at a stream's end.
        """
        frame_samples, hop = self.config.frame_samples, self.config.mel.hop
        before = numbers * self.chunk_frames
        lengths = np.minimum(
            heard - (before - LOOKBACK_FRAMES) * frame_samples,
            self.chunk_samples + LOOKBACK_FRAMES * frame_samples,
        )
        ends = lengths // hop
        for _ in range(self.config.subsampling_stages):
            ends = ends // 2 + 1
        inputs = {
            "lengths": lengths,
            "history": np.minimum(before, self.ring_chunks * self.chunk_frames + LOOKBACK_FRAMES),
            "frames": np.clip(ends - LOOKBACK_FRAMES, 0, self.chunk_frames) * (heard >= hop),
        }
        return {name: value.astype(np.int32) for name, value in inputs.items()}
