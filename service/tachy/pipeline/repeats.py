"""Taking runaway repeats out of a clip's tokens.

A transducer can emit the same word again and again without leaving its frame, until the search's limit of
symbols moves it on. Real repeats take time, so they lie on different frames.
"""

import math
from operator import eq

import numpy as np

from tachy_engines.backend import Tokens

MIN_LOOP_TOKENS = 6
MIN_LOOP_LOG_PROB = math.log(0.85)
"""A loop feeds on itself, so the model is sure of it. This is the median over its tokens."""


def without_runaways(tokens: Tokens, max_symbols: int) -> Tokens:
    frames, reach = tokens.frames.tolist(), max(max_symbols, MIN_LOOP_TOKENS) - 1
    fills_frame = list(map(eq, frames, frames[reach:]))  # For a clip's few tokens, faster than NumPy.
    if True not in fills_frame:
        return tokens
    ids, keep = tokens.ids.tolist(), np.ones(len(frames), np.bool_)
    for first in np.flatnonzero(fills_frame).tolist():
        end = first + reach + 1
        if np.median(tokens.log_probs[first:end]) >= MIN_LOOP_LOG_PROB:
            keep[end - _surplus(ids, first, end) : end] = False
    return Tokens(*(column[keep] for column in tokens))  # type: ignore[arg-type]


def _surplus(ids: list[int], first: int, end: int) -> int:
    """How many of the last tokens of a full frame are whole turns of a loop.

    One turn stays, unless the loop also runs on the frames beside it: there lies the word that was said.
    """
    for period in range(1, (end - first) // 2 + 1):
        start, stop = end - period, end
        while start > 0 and ids[start - 1] == ids[start - 1 + period]:
            start -= 1
        while stop < len(ids) and ids[stop] == ids[stop - period]:
            stop += 1
        in_frame = end - max(start, first)
        if in_frame >= max(MIN_LOOP_TOKENS, 2 * period):
            return min(in_frame, stop - start - period) // period * period
    return 0
