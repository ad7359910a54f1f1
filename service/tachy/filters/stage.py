"""The word stage: one channel's words go through a list of filters, in a file as in a stream."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import lru_cache
from math import inf
from operator import attrgetter
from typing import NamedTuple, Protocol

from tachy.filters.rewriting import Glossary
from tachy.text.transcript import Word

LOOK_BACK_WORDS = 48
ENOUGH = 3
"""The interest at which words may change."""
SLIGHT = 0.001
"""The interest of a word that may have to be held, but changes only beside one of enough interest."""

Interest = Callable[[str], float]
_interest_of = attrgetter("interest")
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
    places: Sequence[int] = ()
    """For speed alone. If there are any, the words at all other places are of no interest."""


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
def greatest_interest(*interests: Interest) -> Interest:
    """One look-up for all filters."""
    if in_every_word in interests:
        return in_every_word

    def greatest(text: str) -> float:
        found: float = 0
        for interest in interests:
            if found < ENOUGH:
                found = max(found, interest(text))
        return found

    return Glossary(greatest).__getitem__


class _Seat:
    __slots__ = ("before", "filter", "held")

    def __init__(self, one: WordFilter, held: list[Word], before: list[Word]) -> None:
        self.filter, self.held, self.before = one, held, before


class WordStage:
    """Holds back the words that a filter has not decided, across cuts and utterances."""

    warnings: tuple[str, ...] = ()
    held_from = inf
    """The start of the first word that is held back."""

    def __init__(self, filters: Sequence[WordFilter], language: str | None, redacts: bool = False) -> None:
        self.language = language
        self.redacts = redacts
        """The first filter hides words, so none may pass it by."""
        self._filters, self._interest = filters, greatest_interest(*map(_interest_of, filters))
        self._seats: list[_Seat] = []
        """Made when a filter first has work."""
        self._passed: list[Word] = []
        """The last words, if they interested no filter. The seats have yet to learn of them."""

    def settle(self, words: list[Word], next_start: float = inf, resumes_at: float = inf) -> list[Word]:
        """Take words that the model will not change, and give those that no filter will change.

        With `resumes_at` in place of `next_start`, only words that are not safe to give out are held back.
        """
        notable = self._notable(words)
        if not notable and self.held_from == inf:
            self._passed += words
            if len(self._passed) > 2 * LOOK_BACK_WORDS:
                del self._passed[:-LOOK_BACK_WORDS]
            return words
        self.held_from, goes_on = inf, next_start < inf or resumes_at < inf
        for seat in self._seated():
            one, before = seat.filter, seat.before
            if not seat.held and not (notable and any(map(one.interest, notable))):
                before += words
                continue
            heard = seat.held + words
            context = _new(Context, (before, next_start, False, self.language, self._warn, resumes_at, ()))
            count = len(heard) - one.undecided(heard, context) if goes_on else len(heard)
            given, used = one.rewrite(heard, count, context) if count else ([], 0)
            if given != words:
                words, notable = given, self._notable(given)
            seat.held = heard[used:]
            before += heard[:used]
            if seat.held:
                self.held_from = seat.held[0].start
                next_start = self.held_from if next_start < inf else inf
        return words

    def preview(self, tentative: list[Word]) -> list[Word]:
        """The held words and the tentative ones, as they would read now."""
        words, hides, notable = tentative, self.redacts, self._notable(tentative)
        if self.held_from == inf and not notable:
            if not hides:
                return words
            if len(words) < 2:  # It may be half of a number.
                return []
        for seat in self._seated():
            if seat.held or (words and (hides or any(map(seat.filter.interest, notable)))):
                words = seat.held + words
                until = words[-1].end
                context = _new(Context, (seat.before, until, True, self.language, _keep_quiet, inf, ()))
                words, _ = seat.filter.rewrite(words, len(words), context)
                notable = self._notable(words)
            hides = False
        return words

    def go_on_from(self, earlier: "WordStage") -> None:
        """For a stream whose options change at `finalize`, perhaps in the middle of a number."""
        self.warnings, self.held_from = earlier.warnings, earlier.held_from
        if self.redacts:
            old, new = earlier._seated()[0], self._seated()[0]
            new.held, new.before = old.held, old.before.copy()

    def would_hold(self, words: list[Word], next_start: float) -> bool:
        """Whether `settle` would keep any word back."""
        trial = copy(self)
        trial._seats = [_Seat(seat.filter, seat.held, seat.before.copy()) for seat in self._seated()]
        trial._passed = []
        trial.settle(words, next_start)
        return trial.held_from < inf

    def _notable(self, words: list[Word]) -> list[str]:
        interest, found = self._interest, []
        for word in words:  # A stream brings one word at a time, for which nothing is quicker than a loop.
            if interest(word[0]):
                found.append(word[0])
        return found

    def _seated(self) -> list[_Seat]:
        seats, passed = self._seats, self._passed
        if not seats:
            seats += [_Seat(one, [], []) for one in self._filters]
        for seat in seats:
            seat.before += passed
            del seat.before[:-LOOK_BACK_WORDS]
        passed.clear()
        return seats

    def _warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings += (message,)


def _keep_quiet(_: str) -> None:
    pass
