"""A shortcut for most English numbers: one small word, on which no word near it has any bearing.

It is then written as the grammar writes it by itself, which is worked out once for each word. When in doubt,
list a word below: that only leaves the decision to the grammar.
"""

from math import inf
from typing import NamedTuple

from tachy.filters.figures.cardinals import value_of
from tachy.filters.figures.english import may_go_on, read_english
from tachy.filters.figures.english_amounts import is_number
from tachy.filters.figures.english_ordinals import is_also_a_word
from tachy.filters.figures.english_words import (
    AFTER_AMOUNTS,
    DAY_HALVES,
    FRACTIONS,
    LABELS,
    MEASURES,
    MONTHS,
    RANKED,
    SCALES,
)
from tachy.filters.figures.phrase import Phrase
from tachy.filters.rewriting import Glossary, plain
from tachy.filters.stage import Context
from tachy.text.transcript import Word

_NUMBER, _GOING_ON, _UNPUNCTUATED = frozenset({"a number"}), frozenset({"going on"}), frozenset({"no mark"})
_FARTHEST = 3
_NOTHING_AROUND = Context((), inf, False, None, lambda _: None)


class _Bearings(Glossary[tuple[int, ...]]):
    """For each word, the distances from a number at which it may change how that is written."""

    def __init__(self, by_distance: dict[int, frozenset[str]]) -> None:
        """It lists words, and the kinds of word above."""
        super().__init__(self._distances_of)
        self.by_distance = by_distance

    def _distances_of(self, text: str) -> tuple[int, ...]:
        parts = plain(text).split("-")
        found = frozenset(parts).union(
            _NUMBER if any(map(is_number, parts)) else (),
            _GOING_ON if any(map(may_go_on, parts)) else (),
            _UNPUNCTUATED if text[-1:].islower() else (),
        )
        return tuple(distance for distance, listed in self.by_distance.items() if listed & found)


_AFTER_ANY_COUNT = _GOING_ON | FRACTIONS | AFTER_AMOUNTS
_AFTER_ONE = _AFTER_ANY_COUNT | MEASURES | DAY_HALVES | {"o'clock"}
# The far ones are for "a day or two", "two or three-hundred" and "two or three hundred".
_ON_COUNT = _Bearings({-3: frozenset({"a", "an"}), 1: _AFTER_ANY_COUNT, 2: SCALES, 3: _GOING_ON})
_ON_CAPITALISED_COUNT = _Bearings(_ON_COUNT.by_distance | {-1: _UNPUNCTUATED})
_ON_ONE = _Bearings({-2: _NUMBER, -1: _NUMBER | LABELS, 1: _AFTER_ONE, 2: _NUMBER, 3: _GOING_ON})
_ON_ORDINAL = _Bearings({-2: MONTHS, -1: MONTHS, 1: RANKED | MONTHS, 2: MONTHS})


class LoneNumber(NamedTuple):
    written: str
    bearings: _Bearings

    def stands_alone(self, words: list[Word], place: int, context: Context) -> bool:
        """False too if a word that could bear on it is not among these."""
        count, bearings = len(words), self.bearings
        if place < _FARTHEST and context.before:
            return False
        if place + _FARTHEST >= count and context.next_start < inf:
            return False
        for distance in bearings.by_distance:
            if 0 <= place + distance < count and distance in bearings[words[place + distance][0]]:
                return False
        return True


def lone_number(text: str) -> LoneNumber | None:
    """None if the shortcut is not for this word."""
    if not (word := plain(text)).isalpha():
        return None
    value = value_of(word, "en") or 0
    if is_also_a_word(word):
        bearings = _ON_ORDINAL
    elif value == 1:
        bearings = _ON_ONE
    elif 1 < value < 100:
        bearings = _ON_COUNT if text.islower() else _ON_CAPITALISED_COUNT
    else:
        return None
    phrase = Phrase([Word(text, 0, 0, 1)], 0, _NOTHING_AROUND)
    reading = read_english(phrase)
    return LoneNumber(phrase.apply(reading)[0][0].word if reading else text, bearings)
