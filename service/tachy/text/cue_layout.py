"""A sentence's words, divided into cues of one or two lines at the breaks that cost least in all."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from math import inf

from tachy.text.transcript import SEGMENT_PAUSE_SECONDS, Word, join_words

LINE_CHARACTERS = 42
MAX_CUE_MS = 7000

# In the units of `clauses`.
_CUE_BREAK_WEIGHT = 4.0
"""A bad break between cues is worse than one between lines, which are on the screen together."""
_EMPTY_CUE_COST = 16.0
"""It falls with the square of the room left, so cues come out even and no word is left alone."""
_LOPSIDED_COST = 8.0
"""Of a full line beside an empty one, and falling likewise."""
_PAUSE_COST_A_SECOND = 50.0
"""A cue that spans a pause shows words long before they are said."""


def lay_out(
    words: Sequence[Word], break_costs: Sequence[float], label_width: int
) -> list[list[Sequence[Word]]]:
    """Each cue's lines. A cue holds a bounded number of words, so the time is linear in them."""
    spaces = [len(join_words(pair)) - len(pair[0].word) - len(pair[1].word) for pair in pairwise(words)]
    starts = [0, *accumulate(len(word.word) + space for word, space in zip(words, spaces, strict=False))]
    ends = [0, *(start + len(word.word) for word, start in zip(words, starts, strict=True))]
    gaps = (round(following.start - word.end, 3) for word, following in pairwise(words))
    paused = [0.0, *accumulate(gap if gap >= SEGMENT_PAUSE_SECONDS else 0.0 for gap in gaps)]

    def best_lines(first: int, end: int) -> tuple[float, int]:
        """The cost, and where the first line ends. What fits one line stays on one."""
        left = starts[first] - label_width
        cost = _EMPTY_CUE_COST * (1 - (ends[end] - left) / (2 * LINE_CHARACTERS)) ** 2
        if ends[end] - left <= LINE_CHARACTERS:
            return cost, end
        best = inf, end
        for cut in range(end - 1, first, -1):
            upper, lower = ends[cut] - left, ends[end] - starts[cut]
            if lower > LINE_CHARACTERS:
                break
            if upper <= LINE_CHARACTERS:
                lopsided = _LOPSIDED_COST * ((upper - lower) / LINE_CHARACTERS) ** 2
                best = min(best, (cost + lopsided + break_costs[cut - 1], cut))
        return best

    # For the first so many words: the least cost, and where its last cue starts and its first line ends.
    best = [(0.0, 0, 0)]
    for end in range(1, len(words) + 1):
        choices: list[tuple[float, int, int]] = []
        for first in range(end - 1, -1, -1):
            cost, cut = best_lines(first, end)
            if choices and (cost == inf or (words[end - 1].end - words[first].start) * 1000 > MAX_CUE_MS):
                break
            cost += _PAUSE_COST_A_SECOND * (paused[end - 1] - paused[first])
            if first:
                cost += best[first][0] + _CUE_BREAK_WEIGHT * break_costs[first - 1]
            choices.append((cost, first, cut))
        best.append(min(choices))

    cues, end = [], len(words)
    while end:
        _, first, cut = best[end]
        cues.append([line for line in (words[first:cut], words[cut:end]) if line])
        end = first
    return cues[::-1]
