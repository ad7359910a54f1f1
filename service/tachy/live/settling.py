"""Which words of a run of overlapping hearings are settled, so that each comes out once."""

from itertools import groupby
from typing import NamedTuple

from tachy.live.hearings import Hearing, after_settled, matching_words
from tachy.text.joints import cased_after
from tachy.text.transcript import Word, mean_confidence

RIPE_SECONDS = 0.8
"""A word settles when it ended this long ago and two hearings have had it."""
MOST_OVERDUE_SECONDS = 2.5
"""If they differ, it settles a hop later all the same, or at this age if that is sooner."""
LEAST_CONTEXT_SECONDS = 3.0
"""A shorter window mishears often, so in mid-speech it settles only words that it is sure of."""
DIGITS_SECONDS = 3.0
"""Three or more spoken digits wait this long: with little after them, the model drops a repeated one."""
LONGEST_WAIT_SECONDS = 9.0
EDGE_SECONDS = 0.3
"""So near a window's end, a word may have been cut short or made up."""
APART_SECONDS = 0.1
DOUBTFUL = 0.6
"""Words with a lower mean confidence are often made up."""
SURE = 0.85
LEAST_RECALL = 0.5
"""A hearing that has a smaller share of the words already known has gone astray."""
ANCHOR_WORDS = 8

_DIGITS = frozenset(["zero", "oh", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"])


class Reading(NamedTuple):
    """The unsettled words, as they stand after a hearing from `start` to `end`."""

    words: list[Word]
    agreed: list[bool]
    """For each, whether two hearings have had it."""
    own: list[Word]
    """Those that this hearing had. The others are kept from earlier ones."""
    doubtful: bool
    start: float
    end: float


class Settler:
    def __init__(self, start: float, hop: float) -> None:
        self._overdue = min(RIPE_SECONDS + hop, MOST_OVERDUE_SECONDS)
        self.settled: list[Word] = []
        """The last few."""
        self.reading = Reading([], [], [], False, start, start)

    def read(self, hearing: Hearing, earlier: Reading) -> Reading:
        """Lay a hearing over an earlier reading. Nothing changes until `settle`."""
        known, count = self.settled + earlier.words, len(self.settled)
        if _ran_away(hearing.words) and known and not is_unsure(known):
            return self.read(hearing._replace(words=[]), earlier)._replace(doubtful=True)
        pairs = matching_words(known, hearing.words)
        expected = sum(word.start > hearing.start and word.end < earlier.end - EDGE_SECONDS for word in known)
        own, moved = after_settled(hearing, self.settled, earlier.words, pairs)
        if own and moved == 0 and not (pairs and pairs[0][1] == 0) and _is_cut(own[0], hearing, earlier):
            own, moved = own[1:], 1
        doubtful = len(pairs) + 1 < LEAST_RECALL * (expected + 1) or (len(own) >= 3 and is_unsure(own))
        matches = [(i - count, j - moved) for i, j in pairs if i >= count and j >= moved]
        if not own and earlier.words and not is_unsure(earlier.words, SURE):  # A lone "Yes.", skipped.
            return earlier._replace(own=[], doubtful=doubtful, start=hearing.start, end=hearing.end)
        merged: list[tuple[Word, bool]] = []
        first_old = first_own = 0
        for i, j in [*matches, (len(earlier.words), len(own))]:
            unmatched = own[first_own:j]
            between = _skipped(earlier, first_old, i, unmatched, hearing) if i > first_old else []
            between += [(word, False) for word in unmatched]
            merged += sorted(between, key=lambda pair: pair[0].start)
            if j < len(own):
                word, old = own[j], earlier.words[i].word
                if j + moved == 0 and word.word[1:] == old[1:]:  # A window's first word gets a capital.
                    word = word._replace(word=old)
                merged.append((word, True))
            first_old, first_own = i + 1, j + 1
        words, agreed = [word for word, _ in merged], [agreed for _, agreed in merged]
        return Reading(words, agreed, own, doubtful, hearing.start, hearing.end)

    def settle(self, reading: Reading, closing: bool) -> list[Word]:
        """Adopt a reading, and give the words that settle with it: all of them if `closing`."""
        words = reading.words
        count = len(words) if closing else _ripe(reading, self._overdue)
        if self.settled and words:
            # A settled mark cannot be taken back, so the next word's case follows it. After a comma, an
            # earlier hearing's small letter shows that the capital is no name's.
            earlier = self.reading.words if self.settled[-1].word.endswith(",") else []
            words = [cased_after(self.settled, words[0], {word.word for word in earlier}), *words[1:]]
        self.settled = (self.settled + words[:count])[-ANCHOR_WORDS:]
        self.reading = reading._replace(words=words[count:], agreed=reading.agreed[count:])
        return words[:count]


def is_unsure(words: list[Word], least: float = DOUBTFUL) -> bool:
    return mean_confidence(words) < least


def _ran_away(words: list[Word]) -> bool:
    """A model that has lost its place writes a sentence of its own, without moving on from one frame."""
    piles = (words[n : n + 4] for n in range(len(words) - 3) if words[n].start == words[n + 3].start)
    return any(map(is_unsure, piles))


def _is_cut(first: Word, hearing: Hearing, earlier: Reading) -> bool:
    """Whether a hearing's first word is only the end of one that its window starts inside."""
    middle = (first.start + first.end) / 2
    return any(word.start < hearing.start and middle < word.end for word in earlier.words)


def _skipped(
    earlier: Reading, first: int, stop: int, own: list[Word], hearing: Hearing
) -> list[tuple[Word, bool]]:
    """The earlier words to keep where a hearing has none: before its start, or in a phrase that it skips."""
    clear = [
        (word, agreed or word.start < hearing.start)
        for word, agreed in zip(earlier.words[first:stop], earlier.agreed[first:stop], strict=True)
        if (agreed or word.end <= earlier.end - EDGE_SECONDS)
        and all(_apart(word, other, hearing) for other in own)
    ]
    if len(clear) >= 2 and not is_unsure([word for word, _ in clear]):
        return clear
    return [(word, True) for word, agreed in clear if agreed]


def _apart(word: Word, other: Word, hearing: Hearing) -> bool:
    """Neighbours may be one word heard in two ways, unless one of them is before the hearing's start."""
    gap = max(other.start - word.end, word.start - other.end)
    return gap > (-APART_SECONDS if word.start < hearing.start else APART_SECONDS)


def _ripe(reading: Reading, overdue: float) -> int:
    """How many of the first words may settle."""
    words, end = reading.words, reading.end
    short, count = end - reading.start < LEAST_CONTEXT_SECONDS, 0
    for word, agreed in zip(words, reading.agreed, strict=True):
        needs_context = short and word.confidence < SURE and word.start >= reading.start
        if needs_context or end - word.end < (RIPE_SECONDS if agreed else overdue):
            break
        count += 1
    place = 0
    for is_digit, group in groupby(words, lambda word: word.word.rstrip(",.").lower() in _DIGITS):
        run = list(group)
        if is_digit and len(run) >= 3 and end - run[-1].end < DIGITS_SECONDS:
            return min(count, place + sum(end - word.end > LONGEST_WAIT_SECONDS for word in run))
        place += len(run)
    return count
