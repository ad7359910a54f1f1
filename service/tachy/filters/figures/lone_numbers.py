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

Bearings = dict[int, frozenset[str]]
"""For each distance from a number, the words and kinds of word that may change how it is written."""

_NUMBER, _GOING_ON, _UNPUNCTUATED = frozenset({"a number"}), frozenset({"going on"}), frozenset({"no mark"})
_ON_COUNT: Bearings = {
    -3: frozenset({"a", "an"}),  # "A day or two"
    1: _GOING_ON | FRACTIONS | AFTER_AMOUNTS,
    2: SCALES,  # "Two or three-hundred"
    3: _GOING_ON,
}
_ON_CAPITALISED_COUNT = _ON_COUNT | {-1: _UNPUNCTUATED}
_ON_ONE: Bearings = {
    -2: _NUMBER,
    -1: _NUMBER | LABELS,
    1: _ON_COUNT[1] | MEASURES | DAY_HALVES | {"o'clock"},
    2: _NUMBER,
    3: _GOING_ON,
}
_ON_ORDINAL: Bearings = {-2: MONTHS, -1: MONTHS, 1: RANKED | MONTHS, 2: MONTHS}
_FARTHEST = 3
_NOTHING_AROUND = Context((), inf, False, None, lambda _: None)


def _parts_and_kinds(text: str) -> tuple[str, ...]:
    parts = plain(text).split("-")
    return (
        *parts,
        *(_NUMBER if any(map(is_number, parts)) else ()),
        *(_GOING_ON if any(map(may_go_on, parts)) else ()),
        *(_UNPUNCTUATED if text[-1:].islower() else ()),
    )


_PARTS_AND_KINDS = Glossary(_parts_and_kinds)


class LoneNumber(NamedTuple):
    written: str
    bearings: Bearings

    def stands_alone(self, words: list[Word], place: int, context: Context) -> bool:
        """False too if a word that could bear on it is not among these."""
        count = len(words)
        if (place < _FARTHEST and context.before) or (
            place + _FARTHEST >= count and context.next_start < inf
        ):
            return False
        for distance, bearing in self.bearings.items():
            near = place + distance
            if 0 <= near < count and not bearing.isdisjoint(_PARTS_AND_KINDS[words[near][0]]):
                return False
        return True


def lone_number(text: str) -> LoneNumber | None:
    """None if the shortcut is not for this word."""
    word = plain(text)
    value = value_of(word, "en") or 0
    if is_also_a_word(word):
        bearings = _ON_ORDINAL
    elif value == 1:
        bearings = _ON_ONE
    elif 1 < value < 100 and word.isalpha():
        bearings = _ON_COUNT if text.islower() else _ON_CAPITALISED_COUNT
    else:
        return None
    phrase = Phrase([Word(text, 0, 0, 1)], 0, _NOTHING_AROUND)
    reading = read_english(phrase)
    return LoneNumber(phrase.apply(reading)[0][0].word if reading else text, bearings)
