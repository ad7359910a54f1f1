"""The first pass over a recording: its frames go to a temporary file, and its words are recognised."""

import tempfile
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np

from tachy.audio.cutting import Cutter, Piece
from tachy.system.faults import no_temporary_space
from tachy_engines.backend import Clip, Samples
from tachy_engines.config import SAMPLE_RATE, ModelConfig
from tachy_engines.encoder import FrozenEncoder
from tachy_engines.lattice.head import Floats, Head

_SAMPLES_AT_ONCE = 300 * SAMPLE_RATE


@contextmanager
def temporary_spool() -> Iterator[IO[bytes]]:
    try:
        with tempfile.TemporaryFile() as spool:
            yield spool
    except OSError as error:
        raise no_temporary_space(error) from None


class Hearing:
    """Frames are numbered through the whole recording, across the cuts between its pieces."""

    def __init__(self, config: ModelConfig, spool: IO[bytes]) -> None:
        self._frame_samples, self._width, self._spool = (
            config.encoder.frame_samples,
            config.head.joint_width,
            spool,
        )
        self._first_frames: list[int] = []
        self._first_samples: list[int] = []
        self._overlap = 0
        self.frames = 0
        self.tokens: list[tuple[int, int]] = []
        """Each recognised token, and its frame."""
        self.spans: list[int] = []
        """How many frames each one lasts."""

    def listen(
        self, blocks: Iterable[Samples], encoder: FrozenEncoder, head: Head, prompt: int
    ) -> Iterator[float]:
        """Yields the seconds heard so far."""
        for pieces in _batches(blocks, encoder.longest):
            features = encoder.encode([Clip(piece.samples, prompt=prompt) for piece in pieces])
            kept = [
                self._keep(piece, head.project(rows)) for piece, rows in zip(pieces, features, strict=True)
            ]
            for first, tokens in zip(self._first_frames[-len(kept) :], head.decode(kept), strict=True):
                self.tokens += zip(tokens.ids.tolist(), (tokens.frames + first).tolist(), strict=True)
                self.spans += tokens.spans.tolist()
            yield (pieces[-1].start + len(pieces[-1].samples)) / SAMPLE_RATE

    def read(self, frames: range) -> Floats:
        self._spool.seek(4 * self._width * frames.start)
        return np.frombuffer(self._spool.read(4 * self._width * len(frames)), np.float32).reshape(
            -1, self._width
        )

    def seconds(self, frame: int, later_frames: int = 0) -> float:
        piece = bisect_right(self._first_frames, frame) - 1
        within = frame - self._first_frames[piece] + later_frames
        return (self._first_samples[piece] + within * self._frame_samples) / SAMPLE_RATE

    def _keep(self, piece: Piece, frames: Floats) -> Floats:
        """Pieces that overlap each give up half of what they share."""
        skipped = self._overlap // 2 // self._frame_samples
        kept = frames[skipped : len(frames) - piece.overlap // 2 // self._frame_samples]
        self._overlap = piece.overlap
        self._first_frames.append(self.frames)
        self._first_samples.append(piece.start + skipped * self._frame_samples)
        self.frames += len(kept)
        self._spool.write(kept.tobytes())
        return kept


def _batches(blocks: Iterable[Samples], longest: int) -> Iterator[list[Piece]]:
    cutter, pieces = Cutter(longest), []
    for block in blocks:
        cutter.add(block)
        while piece := cutter.cut():
            pieces.append(piece)
            if piece.start - pieces[0].start >= _SAMPLES_AT_ONCE:
                yield pieces
                pieces = []
    if cutter.samples_seen:
        yield [*pieces, cutter.rest()]
