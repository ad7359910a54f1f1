"""One window's words, laid against those that a stream already has.

The same speech may come back with other times and another spelling: "twenty five", "twenty-five", "25".
"""

from collections.abc import Callable
from typing import NamedTuple

from tachy.text.stitching import letters_of
from tachy.text.transcript import Word

DRIFT_SECONDS = 0.8
"""How far a word may move between two hearings."""
SLACK_SECONDS = 0.12
"""Neighbouring words of two hearings may overlap by this much."""

Pairs = list[tuple[int, int]]


class Hearing(NamedTuple):
    start: float
    end: float
    words: list[Word]
    words_from: Callable[[float], list[Word]]
    """Spelt from the tokens at or after a time, which may fall inside a word."""
    language: str | None


def matching_words(old: list[Word], new: list[Word]) -> Pairs:
    """The places of the most words that two hearings share in order. Times decide among repeats."""
    places: dict[str, list[int]] = {}
    for j, word in enumerate(new):
        places.setdefault(letters_of(word), []).append(j)
    chains: list[tuple[float, Pairs]] = [(0.0, [(-1, -1)])]
    for i, word in enumerate(old):
        for j in places.get(letters_of(word), ()):
            drift = min(abs(new[j].start - word.start), abs(new[j].end - word.end))
            if drift <= DRIFT_SECONDS:
                score, pairs = max(c for c in chains if c[1][-1][0] < i and c[1][-1][1] < j)
                chains.append((score + 1 - drift / 2, [*pairs, (i, j)]))
    return max(chains)[1][1:]


def after_settled(
    hearing: Hearing, settled: list[Word], tentative: list[Word], pairs: Pairs
) -> tuple[list[Word], int]:
    """The hearing's words that follow the settled ones, and by how many places they have moved up.

    `pairs` match the settled and tentative words, end to end, with the hearing's.
    """
    words, count, old = hearing.words, len(settled), settled + tentative
    before = [pair for pair in pairs if pair[0] < count][-1:]
    after = [pair for pair in pairs if pair[0] >= count][:1]
    low = before[0][1] + 1 if before else 0
    if not settled or (before and before[0][0] == count - 1):
        return words[low:], low
    # The last settled word is spelt differently here, or missing. Go by time, between the matches.
    next_match, high = after[0] if after else (len(old), len(words))
    drifts = [words[j].start - old[i].start for i, j in before + after]
    seam = settled[-1].end + sum(drifts) / max(len(drifts), 1)
    for j, word in enumerate(words[low:high], low):
        if after and next_match == count:
            follows = word.start > seam + SLACK_SECONDS
        elif _spans(word, settled[-1], seam):
            rest = _rest_of(word, hearing, old[count:next_match], seam)
            return rest + words[j + 1 :], j + 1 - len(rest)
        else:
            follows = word.start + word.end > 2 * seam
        if follows:
            return words[j:], j
    return words[high:], high


def _spans(word: Word, last: Word, seam: float) -> bool:
    """Whether it is the last settled word and more: "twenty-five" or "25" after "twenty"."""
    letters = letters_of(word)
    longer = len(letters) > len(letters_of(last)) + 2 or letters[-1:].isdigit()
    return longer and word.start + SLACK_SECONDS < seam < word.end - 2 * SLACK_SECONDS


def _rest_of(word: Word, hearing: Hearing, tentative: list[Word], seam: float) -> list[Word]:
    """Its part after the seam: as heard before if that was whole, and else from its own tokens."""
    rest = [earlier for earlier in tentative if earlier.start + earlier.end < 2 * word.end]
    if rest and rest[-1].end >= word.end - 2 * SLACK_SECONDS:
        return rest
    part = hearing.words_from(seam - SLACK_SECONDS / 3)[:1]
    return [w._replace(word=w.word.lstrip("-")) for w in part if w.start < word.end and letters_of(w)]
