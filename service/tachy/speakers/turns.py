"""Where the speaker is likely to change, and the best labels for words given that."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tachy.text.word import Word

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]

SENTENCE_MARKS = frozenset(".?!\u2026\u3002\uff01\uff1f\u061f\u0964")
PAUSE_SECONDS = 0.3
COST_INSIDE, COST_AT_COMMA, COST_AT_PAUSE, COST_AT_SENTENCE, COST_AT_BOTH = 0.36, 0.24, 0.16, 0.06, 0.03
"""Of a change of speaker, in the units of `evidence`."""
PHRASE_FRAMES = 60
WORD_FRAMES = 6
"""A word with more frames says little more about its speaker."""


def change_costs(words: Sequence[Word]) -> Floats:
    """What it costs to give each word another speaker than the one before it."""
    texts, starts, ends, *_ = zip(*words, strict=True)
    marks = [
        COST_AT_SENTENCE if t[-1:] in SENTENCE_MARKS else COST_AT_COMMA if t[-1:] == "," else COST_INSIDE
        for t in texts
    ]
    costs = np.array([0, *marks[:-1]])
    paused = 1 + np.flatnonzero(np.subtract(starts[1:], ends[:-1]) >= PAUSE_SECONDS)
    costs[paused] = np.where(costs[paused] == COST_AT_SENTENCE, COST_AT_BOTH, COST_AT_PAUSE)
    return costs


def phrase_starts(costs: Floats, frames: Integers) -> Integers:
    """The first word of each run that likely has one speaker. Long runs are cut into equal parts."""
    breaks = costs <= COST_AT_PAUSE
    breaks[0] = True
    starts, run = np.flatnonzero(breaks), breaks.cumsum() - 1
    before, lengths = frames.cumsum() - frames, np.add.reduceat(frames, starts) + 1
    part = (before - before[starts][run]) * (lengths // PHRASE_FRAMES + 1)[run] // lengths[run]
    return np.flatnonzero(breaks | (np.diff(part, prepend=0) > 0))


def handovers(path: Integers) -> Floats:
    """For each two speakers, how often one follows the other. `path` has each word's speaker."""
    counts = np.zeros((path.max() + 1,) * 2)
    np.add.at(counts, (path[:-1], path[1:]), path[:-1] != path[1:])
    return counts + counts.T


def unit(vectors: Floats) -> Floats:
    """Along the last axis. Zero stays zero."""
    return vectors / (np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None] + 1e-12)


def levelled(vectors: Floats, frames: Integers) -> Floats:
    """Each word's direction, as long as its frames are many, so that no odd sound outweighs the rest."""
    return unit(vectors) * frames.astype(np.float32)[:, None]


def evidence(vectors: Floats, frames: Integers) -> Floats:
    """Each word's direction, at a length that says how far to trust it."""
    return unit(vectors) * np.sqrt(np.minimum(frames / WORD_FRAMES, 1), dtype=np.float32)[:, None]


def best_path(scores: Floats, costs: Floats) -> list[int]:
    """The speaker of each word that gives the greatest sum of `scores` [words, speakers] less `costs`.

    A run of words that favour one speaker, with no cheap place to change among them, is one step.
    """
    starts = np.flatnonzero((np.diff(scores.argmax(1), prepend=-1) != 0) | (costs < COST_INSIDE))
    path = _viterbi(np.add.reduceat(scores, starts), costs[starts])
    return np.repeat(path, np.diff(starts, append=len(costs))).tolist()


def _viterbi(scores: Floats, costs: Floats) -> list[int]:
    """In plain Python, which for a few speakers is several times as fast as a NumPy call for each step."""
    totals, history = [0.0] * scores.shape[1], []
    for row, cost in zip(scores.tolist(), costs.tolist(), strict=True):
        changed = max(totals) - cost
        history.append((totals, changed))
        totals = [(total if total > changed else changed) + score for total, score in zip(totals, row)]  # noqa: B905
    speaker, path = totals.index(max(totals)), []
    for totals, changed in reversed(history):
        path.append(speaker)
        if totals[speaker] < changed:
            speaker = totals.index(max(totals))
    return path[::-1]
