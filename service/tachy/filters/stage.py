"""The word stage: one channel's words go through a list of filters, in a file as in a stream."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import lru_cache
from math import inf
from operator import attrgetter, itemgetter
from typing import NamedTuple, Protocol

from tachy.filters.rewriting import Glossary
from tachy.text.transcript import Word

LOOK_BACK_WORDS = 48
ENOUGH = 3
"""The interest at which words may change."""

Interest = Callable[[str], int]
_text, _interest_of = itemgetter(0), attrgetter("interest")
_new = tuple.__new__


class Context(NamedTuple):
    """What a filter knows besides its words."""

    before: Sequence[Word]
    """The last words that it has used up, as they came to it. They reach back past a stream's `finalize`."""
    next_start: float
    """No later word starts before this time. Infinite at a recording's end and at `finalize`."""
    tentative: bool
    """The result is only shown: the last words may change, and more may follow."""
    language: str | None
    """The one that the model named, or else the one that was asked for."""
    warn: Callable[[str], None]
    """Adds a warning to the result, once."""
    resumes_at: float = inf
    """At `finalize`, the time from which the stream goes on."""


class WordFilter(Protocol):
    """It keeps no state, and its output must not depend on how the words are divided among calls."""

    @property
    def interest(self) -> Interest:
        """For speed alone. Words of no interest are neither changed nor held, and nor is a whole recording
        whose words' interests add up to less than ENOUGH. Filters that are alike share this function."""

    def undecided(self, words: list[Word], context: Context) -> int:
        """Its look-ahead: how many of the last words a word from `context.next_start` on could change."""

    def rewrite(self, words: list[Word], count: int, context: Context) -> tuple[list[Word], int]:
        """What the runs that start among the first `count` words become, and how many words they use up."""


def in_every_word(_: str) -> int:
    return ENOUGH


@lru_cache(16)
def _greatest(*interests: Interest) -> Interest:
    """One look-up for all filters."""
    if in_every_word in interests:
        return in_every_word
    return Glossary(lambda text: max(interest(text) for interest in interests)).__getitem__


class WordStage:
    """Holds back the words that a filter has not decided, across cuts and utterances."""

    warnings: tuple[str, ...] = ()
    held_from = inf
    """The start of the first word that is held back."""

    _held: Sequence[list[Word]] = ()
    _before: Sequence[list[Word]] = ()
    """For each filter, once one has had work. These lists are replaced, and never changed."""
    _passed: list[Word] = []  # noqa: RUF012
    """The last words, if they interested no filter. They are not yet in `_before`."""

    def __init__(self, filters: Sequence[WordFilter], language: str | None, redacts: bool = False) -> None:
        self.language = language
        self.redacts = redacts
        """The first filter hides words, so none may pass it by."""
        self._filters, self._interest = filters, _greatest(*map(_interest_of, filters))

    def settle(self, words: list[Word], next_start: float = inf, resumes_at: float = inf) -> list[Word]:
        """Take words that the model will not change, and give those that no filter will change.

        With `resumes_at` in place of `next_start`, only words that are not safe to give out are held back.
        """
        goes_on = next_start < inf or resumes_at < inf
        needed = 1 if goes_on or self._passed or self._before else ENOUGH
        notable = [*filter(self._interest, map(_text, words))]
        if self.held_from == inf and (not notable or sum(map(self._interest, notable)) < needed):
            self._passed = (self._passed + words)[-LOOK_BACK_WORDS:]
            return words
        seats = self._seats()
        self.held_from, self._passed = inf, []
        self._held, self._before = holds, befores = list[list[Word]](), list[list[Word]]()
        for one, held, before in seats:
            heard = held + words
            used = len(heard)
            if held or sum(map(one.interest, notable)) >= needed:
                context = _new(Context, (before, next_start, False, self.language, self._warn, resumes_at))
                count = used - one.undecided(heard, context) if goes_on else used
                given, used = one.rewrite(heard, count, context) if count else ([], 0)
                if given != words:
                    words, notable = given, [*filter(self._interest, map(_text, given))]
                if used < len(heard):
                    self.held_from = heard[used].start
                    next_start = self.held_from if next_start < inf else inf
            holds.append(heard[used:])
            befores.append((before + heard[:used])[-LOOK_BACK_WORDS:])
        return words

    def preview(self, tentative: list[Word]) -> list[Word]:
        """The held words and the tentative ones, as they would read now."""
        words = tentative
        if self.held_from == inf and not any(map(self._interest, map(_text, words))):
            if not self.redacts:
                return words
            if len(words) < 2:  # It may be half of a number.
                return []
        hides = self.redacts
        for one, held, before in self._seats():
            if held or (words and (hides or any(map(one.interest, map(_text, words))))):
                words = held + words
                context = _new(Context, (before, words[-1].end, True, self.language, _keep_quiet, inf))
                words, _ = one.rewrite(words, len(words), context)
            hides = False
        return words

    def go_on_from(self, earlier: "WordStage") -> None:
        """For a stream whose options change at `finalize`, perhaps in the middle of a number."""
        self.warnings, self.held_from = earlier.warnings, earlier.held_from
        if self.redacts:
            _, held, before = earlier._seats()[0]
            others: list[list[Word]] = [[]] * (len(self._filters) - 1)
            self._held, self._before = [held, *others], [before, *others]

    def would_hold(self, words: list[Word], next_start: float) -> bool:
        """Whether `settle` would keep any word back."""
        trial = copy(self)
        trial.settle(words, next_start)
        return trial.held_from < inf

    def _seats(self) -> list[tuple[WordFilter, list[Word], list[Word]]]:
        """Each filter, with the words that it holds and the last that it has used up."""
        passed = self._passed
        if not self._before:
            return [(one, [], passed) for one in self._filters]
        befores = [(old + passed)[-LOOK_BACK_WORDS:] for old in self._before] if passed else self._before
        return [*zip(self._filters, self._held, befores)]  # noqa: B905

    def _warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings += (message,)


def _keep_quiet(_: str) -> None:
    pass
