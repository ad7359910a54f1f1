"""Playing down whatever varies inside a recording's phrases, as that is not the speaker."""

import numpy as np

from tachy.speakers.turns import Floats, Integers

CAUTION, FEW_WORDS = 2.5, 800
"""Variance that every direction is given, against a mean of 1. With fewer words than this it grows fast."""


def whitened(vectors: Floats, frames: Integers, starts: Integers) -> Floats:
    """The words' vectors, shrunk along the directions in which they stray from their phrases' means."""
    weights, width = np.maximum(frames, 1).astype(np.float32)[:, None], vectors.shape[1]
    means = np.add.reduceat(vectors, starts) / np.add.reduceat(weights, starts)
    strays = (vectors - weights * means.repeat(np.diff(starts, append=len(vectors)), 0)) / np.sqrt(weights)
    spread = strays.T @ strays
    spread *= width / (np.trace(spread) + 1e-9)
    spread[np.diag_indices(width)] += CAUTION + (FEW_WORDS / len(vectors)) ** 2
    return vectors @ np.linalg.inv(np.linalg.cholesky(spread)).T
