"""A sentence's words, divided into cues of one or two lines at the breaks that cost least in all."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import pairwise
from math import inf

from tachy.text.transcript import SEGMENT_PAUSE_SECONDS, Word, is_spaced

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

_EMPTY_COSTS = [
    _EMPTY_CUE_COST * (1 - n / (2 * LINE_CHARACTERS)) ** 2 for n in range(2 * LINE_CHARACTERS + 2)
]
_LOPSIDED_COSTS = [_LOPSIDED_COST * (n / LINE_CHARACTERS) ** 2 for n in range(LINE_CHARACTERS + 1)]


def lay_out(
    words: Sequence[Word], break_costs: Sequence[float], label_width: int
) -> list[list[Sequence[Word]]]:
    """Each cue's lines. Every word fits a line beside the label, and what fits one line stays on one.

    A cue holds a bounded number of words, so the time is linear in them.
    """
    starts, ends = _places(words)
    gaps = (round(following.start - word.end, 3) for word, following in pairwise(words))
    pauses = [0.0, *(gap if gap >= SEGMENT_PAUSE_SECONDS else 0.0 for gap in gaps)]
    lefts = [start - label_width for start in starts]
    # Where the upper line of a cue that starts at each word ends at the latest.
    last_cuts = [bisect_right(ends, left + LINE_CHARACTERS) - 1 for left in lefts]
    cut_costs = [0.0, *break_costs]

    # For the first so many words: where the last cue starts and its first line ends, at the least cost.
    best, opening_costs = [(0, 0)], [0.0]
    earliest = 0
    for end in range(1, len(words) + 1):
        right, ending = ends[end], words[end - 1].end
        first_cut = bisect_left(starts, right - LINE_CHARACTERS, 0, end)
        while earliest < end - 1 and (
            last_cuts[earliest] < first_cut or (ending - words[earliest].start) * 1000 > MAX_CUE_MS
        ):
            earliest += 1
        least, choice, cheapest_cut = inf, (end - 1, end), min(cut_costs[first_cut or 1 : end], default=0.0)
        for first in range(earliest, end):
            left = lefts[first]
            cost = opening_costs[first] + _EMPTY_COSTS[right - left]
            if right - left <= LINE_CHARACTERS:
                if cost < least:
                    least, choice = cost, (first, end)
            elif cost + cheapest_cut < least:  # Few cues pass, which spares most of the work.
                for cut in range(max(first_cut, first + 1), last_cuts[first] + 1):
                    total = (
                        cost + cut_costs[cut] + _LOPSIDED_COSTS[abs(ends[cut] - left - right + starts[cut])]
                    )
                    if total < least:
                        least, choice = total, (first, cut)
        best.append(choice)
        if end < len(words):  # Charging for the pauses in cues is the same as crediting those between them.
            opening_costs.append(
                least + _CUE_BREAK_WEIGHT * cut_costs[end] - _PAUSE_COST_A_SECOND * pauses[end]
            )

    cues, end = [], len(words)
    while end:
        first, cut = best[end]
        cues.append([line for line in (words[first:cut], words[cut:end]) if line])
        end = first
    return cues[::-1]


def _places(words: Sequence[Word]) -> tuple[list[int], list[int]]:
    """In characters of the joined text: where each word starts, and where the first so many end."""
    starts, ends = [0], [0, len(words[0].word)]
    for before, word in pairwise(words):
        starts.append(ends[-1] + is_spaced(before, word))
        ends.append(starts[-1] + len(word.word))
    return starts, ends
