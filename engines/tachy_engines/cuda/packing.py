"""Where each clip of a packed batch lies: the tables that the packed encoder's kernels read."""

from collections.abc import Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tachy_engines.backend import BatchShape, Clip
from tachy_engines.batch_shapes import batch_shapes, round_up
from tachy_engines.config import ConformerConfig, ModelConfig
from tachy_engines.cuda.gather import gather
from tachy_engines.cuda.sizing import GROWTH
from tachy_engines.graphs.conformer_packed import TILE_FRAMES

MAX_CLIPS = 512
ENGINE_FRAMES = (128, 256, 512, 1024, 2048, 4224, 8448)
"""The sizes that the engines are built for. TensorRT-RTX has its fastest kernels only for fixed sizes, and
the last two are whole waves of 128-row tiles on a Hopper card's 132 multiprocessors."""
BATCH_FRAMES = 2 * ENGINE_FRAMES[-1]
"""Decoding takes as many steps for a large batch as for a small one."""
MAX_BATCH_FRAMES = 7 * ENGINE_FRAMES[-1]
"""A kernel's grid is at most 65,535 blocks high."""
FRAMES_A_CLIP = 16
"""A batch that is not the largest has room for a clip in each so many frames."""


def batch_sizes(most_frames: int) -> list[int]:
    """The frames that a batch may be filled up to, least first."""
    most = round_up(most_frames, ENGINE_FRAMES[0])
    *_, half, whole = ENGINE_FRAMES
    between = [ENGINE_FRAMES[n] + ENGINE_FRAMES[n - 1] for n in range(3, len(ENGINE_FRAMES))]
    return sorted(
        {size for size in (*ENGINE_FRAMES, *between, *range(whole, most, half)) if size < most} | {most}
    )


def engine_slices(frames: int) -> Iterator[tuple[int, int]]:
    """The first frame and the size of each run of an engine, for a batch of one of `batch_sizes`."""
    first = 0
    while first < frames:
        size = max(size for size in ENGINE_FRAMES if size <= frames - first)
        yield first, size
        first += size


class PackedLayout:
    def __init__(self, config: ConformerConfig, most_frames: int) -> None:
        self._config = config
        self.sizes = batch_sizes(most_frames)
        self.frames = self.sizes[-1]

    def shapes(self, model: ModelConfig, longest: int) -> list[BatchShape]:
        """The classes of lengths, each with the clips of it that fill a batch."""
        return [
            BatchShape(min(MAX_CLIPS, self.frames // self._config.frames(samples)), samples)
            for _, samples in batch_shapes(model, longest, 0, GROWTH)
        ]

    def room(self, size: int) -> dict[str, int]:
        """What a kernel's grid spans in a batch of this size."""
        clips = MAX_CLIPS if size == self.frames else min(MAX_CLIPS, size // FRAMES_A_CLIP)
        return {"frames": size, "clips": clips, "tiles": size // TILE_FRAMES + clips}

    def fields(self) -> dict[str, tuple[DTypeLike, tuple[int, ...]]]:
        """`kernels/packed.cuh` names the columns of `clips` and `tiles`."""
        # The last samples of a clip, less than a hop, make no frame.
        samples = self.frames * self._config.frame_samples + MAX_CLIPS * self._config.mel.hop
        return {
            "clips": (np.int32, (MAX_CLIPS, 4)),
            "tiles": (np.int32, (self.room(self.frames)["tiles"], 4)),
            "owners": (np.int32, (self.frames,)),
            "prompts": (np.int32, (self.frames,)),
            "samples": (np.float32, (samples,)),
        }

    def pack(
        self, clips: Sequence[Clip], host: Mapping[str, NDArray[Any]]
    ) -> tuple[int, NDArray[np.int64], int]:
        """Fill the fields. Gives the batch's size, each clip's first frame, and the samples in all.

        A lone clip waits for this, and each kind of NumPy call would cost it more than the loop does.
        """
        rows: list[tuple[int, int, int, int]] = []
        tiles: list[tuple[int, int, int, int]] = []
        owners, prompts, frames, samples = host["owners"], host["prompts"], 0, 0
        for owner, clip in enumerate(clips):
            count = self._config.frames(len(clip.samples))
            rows.append((samples, len(clip.samples), frames, count))
            tiles += [(frames, count, start, 0) for start in range(0, count, TILE_FRAMES)]
            owners[frames : frames + count] = owner
            prompts[frames : frames + count] = clip.prompt
            frames, samples = frames + count, samples + len(clip.samples)
        size = next(size for size in self.sizes if size >= frames and self.room(size)["clips"] >= len(clips))
        owners[frames:size] = -1
        tiles.sort(key=itemgetter(1), reverse=True)  # The longest clips' take longest, so they start first.
        for name, table in (("clips", rows), ("tiles", tiles)):
            host[name][: len(table)] = table or 0
            host[name][len(table) :] = 0
        gather([clip.samples for clip in clips], host["samples"][:samples])
        return size, np.array([row[2] for row in rows]), samples
