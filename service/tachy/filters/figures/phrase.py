"""The words from one place on, as a grammar reads them."""

from collections.abc import Sequence
from typing import NamedTuple

from tachy.filters.rewriting import Glossary, folded, plain, runs_on, split_marks
from tachy.filters.stage import Context
from tachy.text.transcript import Word, rewritten

PAUSE_SECONDS = 1.0
"""Longer than between segments: people read numbers slowly, and a long word is timed as a short one."""
MOST_WORDS = 40
"""It bounds what a stream holds back."""


class Reading(NamedTuple):
    """What the parts before `end` are written as. None leaves them as they are."""

    end: int
    text: str | None


class _Divided(NamedTuple):
    opening: str
    closing: str
    written: list[str]
    """What hyphens divide it into, and its closing marks. Empty if it is only marks."""
    parts: list[str]
    """The same in small letters."""
    whole: str
    """In small letters, without its opening marks."""


def _divided(text: str) -> _Divided:
    opening, core, closing = split_marks(text)
    written = [*core.split("-"), closing] if closing else core.split("-") if core else []
    return _Divided(opening, closing, written, list(map(folded, written)), folded(core + closing))


_DIVIDED = Glossary(_divided)


class Phrase(dict[int, str]):
    """`phrase[n]` is its nth part in small letters: a word, what a hyphen divides off, or a word's marks.

    Past a pause or a sentence's end it is empty. Parts are made as they are asked for, so the phrase knows
    whether a reading depended on a word that has not come yet. It is a dict so that a part that has been
    made costs no call.
    """

    __slots__ = ("_context", "_ended", "_first", "_next", "_places", "_words", "_written", "unfinished")

    def __init__(self, words: list[Word], first: int, context: Context) -> None:
        self.unfinished = False
        self._words, self._first, self._context = words, first, context
        self._written: list[str] = []
        self._places: list[int] = []
        self._next = first
        self._ended = False

    def __missing__(self, index: int) -> str:
        while index >= len(self._places):
            if self._ended or not self._take_word():
                self._ended = True
                return ""
        return self[index]

    def written(self, index: int) -> str:
        return self._written[index] if self[index] else ""

    def earlier(self, count: int) -> list[Word]:
        """So many of the words before it."""
        words = self._words[max(self._first - count, 0) : self._first]
        return [*self._context.before[len(words) - count :], *words] if len(words) < count else words

    def before(self, distance: int = 1) -> str:
        """An earlier word in small letters, with the marks that follow it."""
        if distance <= self._first:
            return _DIVIDED[self._words[self._first - distance][0]].whole
        words = self.earlier(distance)
        return _DIVIDED[words[0][0]].whole if len(words) == distance else ""

    def is_name(self) -> bool:
        """Whether it has a capital though it starts no sentence."""
        word = self._words[self._first]
        if not (self.written(0).istitle() and word.word[0].isalpha()):
            return False
        last = self.earlier(1)
        return bool(last) and last[0].word[-1].islower() and runs_on(last[0], word.start)

    def hyphen_before(self, index: int) -> bool:
        """Whether the part follows a hyphen. Asking waits for no word."""
        same_word = 0 < index < len(self._places) and self._places[index] == self._places[index - 1]
        return same_word and bool(plain(self[index]))

    def apply(self, reading: Reading) -> tuple[list[Word], int]:
        """The words that the reading covers, rewritten, and the place after them."""
        end = self._places[reading.end - 1] + 1
        run: Sequence[Word] = self._words[self._first : end]
        if reading.text is None:
            return list(run), end
        text = _DIVIDED[run[0][0]].opening + reading.text
        for index in range(reading.end, len(self._places)):
            if self._places[index] < end and self.hyphen_before(index):
                text += f"-{self._written[index]}"
        return rewritten(run, text + _DIVIDED[run[-1][0]].closing), end

    def _take_word(self) -> bool:
        words, place = self._words, self._next
        if place > self._first:
            start = words[place].start if place < len(words) else self._context.next_start
            if place - self._first == MOST_WORDS or not runs_on(words[place - 1], start, PAUSE_SECONDS):
                return False
        if place == len(words):
            self.unfinished = True
            return False
        opening, closing, written, parts, _ = _DIVIDED[words[place][0]]
        if not parts or (opening and place > self._first):
            return False
        self._written += written
        for part in parts:
            self[len(self._places)] = part
            self._places.append(place)
        self._next += 1
        self._ended = closing not in ("", ",")
        return True
