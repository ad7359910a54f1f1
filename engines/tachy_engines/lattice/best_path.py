"""The most likely path through a transducer's lattice."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def best_path(weights: NDArray[np.float32], arcs: Sequence[tuple[int, int]]) -> tuple[list[int], list[int]]:
    """The frame at which each label is emitted, and the frames that its arc advances by.

    `weights` is [frames, labels + 1, arcs], and `arcs` are as in `Rule.arcs`. As in decoding, any arc may
    end the path by reaching or passing the last frame's end.
    """
    frames, states, _ = weights.shape
    advances, emits = np.array(arcs).T
    reach = int(advances.max())
    # Margins of impossible nodes let every node look back along every arc.
    padded = np.pad(weights, [(reach, reach), (1, 0), (0, 0)], constant_values=-np.inf)
    scores = np.full(padded.shape[:2], -np.inf)
    choices = np.zeros(scores.shape, np.int16)
    scores[reach, 1] = 0
    every_arc = np.arange(len(arcs))
    for diagonal in range(1, frames + reach + states - 1):
        u = np.arange(max(0, diagonal - frames - reach + 1), min(diagonal + 1, states)) + 1
        t = diagonal + reach + 1 - u
        sources = t[:, None] - advances, u[:, None] - emits
        candidates = scores[sources] + padded[*sources, every_arc]
        scores[t, u], choices[t, u] = candidates.max(axis=1), candidates.argmax(axis=1)

    frame, state = frames + int(scores[reach + frames :, -1].argmax()), states - 1
    label_frames, label_advances = [0] * state, [0] * state
    while state and frame >= 0:
        advance, emitted = arcs[choices[reach + frame, 1 + state]]
        frame, state = frame - advance, state - emitted
        if emitted:
            label_frames[state], label_advances[state] = frame, advance
    return label_frames, label_advances
