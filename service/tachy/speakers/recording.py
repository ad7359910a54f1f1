"""Labels for a whole recording."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from tachy.speakers.live import LiveLabeller
from tachy.text.transcript import Word


def label_words(
    words: Sequence[Word], vectors: NDArray[Any], frames: NDArray[Any], count: int | None = None
) -> list[int]:
    """Each word's speaker, from 0 in order of first word.

    `vectors` [words, width] are summed over each word's `frames`, of which it may have none.
    """
    return LiveLabeller(count).label(words, vectors, frames)
