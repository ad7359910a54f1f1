"""How many digits a word stands for, in whichever language."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from tachy.filters.number_words import CONJUNCTIONS, PER_CENT, values_of
from tachy.filters.rewriting import Glossary, plain, runs_on, word_set
from tachy.text.transcript import Word

LOOKALIKES = word_set("""
    to due once fire set pet hat sex opt cent cents sept seize doze tres dos otto firs tri sei ni ti du
    un une uno una um uma ein eine een en et ett egy sta sto sata mie mii meia nič atten millions mitt
    tio onze
""")
"""Number words that are ordinary words too, most of them in another language."""
HOMOPHONES = frozenset({"to", "too", "for", "won", "ate"})
HESITATIONS = word_set("um umm uh uhh er erm eh ehm ah äh ähm euh hm hmm mm mhm mm-hmm uh-huh")

_BETWEEN_PARTS = CONJUNCTIONS | HESITATIONS
_FIGURES = "figures"
"""Stands among the languages."""
_PARTS = re.compile(r"\d+|[^\W\d_]+(?:'[^\W\d_]+)?")
_OTHER_SCRIPTS = re.compile(r"(?=[^\W\d_])[^\u0000-\u052f\u1e00-\u218f]")
"""A letter that is not Latin, Greek or Cyrillic."""


class Numeral(NamedTuple):
    digits: int
    value: int | None
    """Of a single spelled word."""
    languages: frozenset[str]
    sure: bool
    """If not, it counts only beside a number in one of its languages."""

    def backs(self, other: "Numeral | None") -> bool:
        return other is not None and not self.languages.isdisjoint(other.languages)

    def completes(self, tens: "Numeral | None") -> bool:
        """Whether it adds no digit to the one before, as in "twenty five"."""
        return tens is not None and tens.value in range(20, 100, 10) and self.value in range(1, 10)


UNREADABLE = Numeral(3, None, frozenset(), True)
"""A word in a script whose number words are unknown. It has enough digits to be hidden by itself."""

_IN_ENGLISH_READINGS = {
    "oh": Numeral(1, None, frozenset({"en", _FIGURES}), False),
    "o": Numeral(1, None, frozenset({"en"}), False),
    "double": Numeral(1, None, frozenset({"en", _FIGURES}), False),
    "triple": Numeral(2, None, frozenset({"en", _FIGURES}), False),
}


class Numerals(Glossary[Numeral | None]):
    """With a `language`, its number words are taken for numbers wherever they stand."""

    def __init__(self, language: str | None) -> None:
        super().__init__(self._read)
        self._language = language or ""
        self.digits = Glossary(lambda text: one.digits if (one := self[text]) else 0)

    def counted(self, words: Sequence[Word], among: Sequence[int] = ()) -> list[int]:
        """The places of the words that are numbers where they stand. Without `among`, any may be one."""
        places = among or range(len(words))
        return [place for place in places if self[words[place][0]] and self._counts(words, place)]

    def may_be_digit(self, word: Word) -> bool:
        return self[word.word] is not None or plain(word.word) in HOMOPHONES

    def _counts(self, words: Sequence[Word], place: int) -> bool:
        word = words[place]
        one = self[word[0]]
        assert one
        if one.value == 100 and place and (plain(words[place - 1].word), plain(word.word)) in PER_CENT:
            return False
        if one.sure or (place > 0 and one.backs(self[words[place - 1][0]])):
            return True
        if (
            place > 1
            and one.backs(self[words[place - 2][0]])
            and plain(words[place - 1][0]) in _BETWEEN_PARTS
        ):
            return True
        place += 1
        return place < len(words) and one.backs(self[words[place][0]]) and runs_on(word, words[place].start)

    def _read(self, text: str) -> Numeral | None:
        if not text.isascii() and _OTHER_SCRIPTS.search(text):
            return UNREADABLE
        word = plain(text)
        if word in _IN_ENGLISH_READINGS:
            return _IN_ENGLISH_READINGS[word]
        if word.isdecimal():
            return Numeral(len(word), None, frozenset({_FIGURES}), True)
        if values := values_of(word):
            value = values.get(self._language, min(values.values()))
            sure = self._language in values or word not in LOOKALIKES
            return Numeral(len(str(value)), value, frozenset(values), sure)
        parts = _PARTS.findall(word)
        return None if parts == [word] else _joined([None, *map(self._read, parts), None])


def _joined(parts: list[Numeral | None]) -> Numeral | None:
    """For a word such as "4111-1111", "four-one-one" or "$1.25"."""
    counted = [
        one
        for before, one, after in zip(parts, parts[1:], parts[2:], strict=False)
        if one and (one.sure or one.backs(before) or one.backs(after))
    ]
    if not counted:
        return None
    digits = counted[0].digits + sum(one.digits for last, one in pairwise(counted) if not one.completes(last))
    return Numeral(digits, None, frozenset().union(*(one.languages for one in counted)), True)


numerals = cache(Numerals)
