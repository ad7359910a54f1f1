"""Labels for a stream, given as its words become final."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tachy.text.transcript import Word

SAME_VOICE = 0.4


class LiveLabeller:
    def __init__(self, count: int | None = None) -> None:
        self._most = count or 32
        self._sums: list[NDArray[np.float32]] = []

    def label(self, words: Sequence[Word], vectors: NDArray[Any], frames: NDArray[Any]) -> list[int]:
        labels = []
        for vector in np.asarray(vectors, np.float32):
            length = np.linalg.norm(vector)
            cosines = [vector @ total / (length * np.linalg.norm(total) + 1e-9) for total in self._sums]
            if not cosines or (length and max(cosines) < SAME_VOICE and len(cosines) < self._most):
                self._sums.append(np.zeros_like(vector))
                cosines.append(2)
            labels.append(int(np.argmax(cosines)))
            self._sums[labels[-1]] += vector
        return labels
