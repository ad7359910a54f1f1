"""The samples that wait to be cut, and their levels. Each is measured once, and most are never copied."""

import numpy as np

from tachy.audio.levels import LEVEL_FRAME, Powers, frame_powers
from tachy_engines.backend import Samples


class HeldAudio:
    """Places count from the first sample that is still held."""

    def __init__(self) -> None:
        self.length = 0
        self._blocks: list[Samples] = []
        self._powers: Powers = np.zeros(0)

    def add(self, block: Samples) -> None:
        self._blocks.append(block)
        self.length += len(block)

    def powers(self) -> Powers:
        """Of all its whole frames."""
        measured = len(self._powers) * LEVEL_FRAME
        if self.length - measured >= LEVEL_FRAME:
            self._powers = np.concatenate([self._powers, frame_powers(self.between(measured, self.length))])
        return self._powers

    def between(self, first: int, end: int) -> Samples:
        """A view, unless they lie in several blocks."""
        parts = []
        for block in self._blocks:
            if first < len(block) and end > 0:
                parts.append(block[max(first, 0) : end])
            first, end = first - len(block), end - len(block)
        return parts[0] if len(parts) == 1 else np.concatenate([np.zeros(0, np.float32), *parts])

    def drop(self, frames: int) -> None:
        self._powers = self._powers[frames:]
        samples, blocks = frames * LEVEL_FRAME, self._blocks
        self.length -= samples
        while blocks and samples >= len(blocks[0]):
            samples -= len(blocks.pop(0))
        if blocks:
            blocks[0] = blocks[0][samples:]
