"""How loud audio is from moment to moment. Places are counted in frames of 10 ms."""

import numpy as np
from numpy.typing import NDArray

from tachy_engines.backend import Samples
from tachy_engines.config import SAMPLE_RATE

FRAMES_A_SECOND = 100
LEVEL_FRAME = SAMPLE_RATE // FRAMES_A_SECOND

Powers = NDArray[np.float64]


def frame_powers(samples: Samples) -> Powers:
    """Each whole frame's variance, so that a constant offset is not taken for sound."""
    frames = samples[: len(samples) // LEVEL_FRAME * LEVEL_FRAME].reshape(-1, LEVEL_FRAME)
    sums = np.einsum("ij->i", frames).astype(np.float64)
    return np.maximum(np.einsum("ij,ij->i", frames, frames) - sums**2 / LEVEL_FRAME, 0) / LEVEL_FRAME


def ranked(powers: Powers, share: float) -> float:
    """The power that this share of the frames lie below. Ten times as fast as `np.quantile`."""
    rank = int(len(powers) * share)
    ordered = powers.copy()
    ordered.partition(rank)
    return float(ordered[rank])


def running_totals(powers: Powers) -> Powers:
    """Of the frames before each place, so that any stretch's sum is one difference."""
    totals = np.zeros(len(powers) + 1)
    powers.cumsum(out=totals[1:])
    return totals


def quietest_frame(powers: Powers, first: int, end: int, reaches: tuple[int, int] = (4, 12)) -> int:
    """The likeliest break between two words, from `first` up to `end`. It goes by the mean power
    within each of two `reaches`, in frames on either side.
    """
    offset, end = max(0, first - max(reaches)), max(end, first + 1)
    powers = powers[offset : end + max(reaches)]
    frames, totals = np.arange(first - offset, end - offset), running_totals(powers)
    means = np.zeros(len(frames))
    for reach in reaches:
        starts, ends = np.maximum(frames - reach, 0), np.minimum(frames + reach, len(powers))
        means += (totals[ends] - totals[starts]) / (ends - starts)
    return first + int(means.argmin())
