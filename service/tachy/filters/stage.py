"""The word stage: one channel's words go through a list of filters, in a file as in a stream."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from math import inf
from typing import NamedTuple, Protocol

from tachy.text.transcript import Word

LOOK_BACK_WORDS = 48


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

    def ignores(self, words: list[Word], tentative: bool) -> bool:
        """A quick test, for speed alone: that it would neither change nor hold any of these words."""

    def undecided(self, words: list[Word], context: Context) -> int:
        """Its look-ahead: how many of the last words a word from `context.next_start` on could change."""

    def rewrite(self, words: list[Word], count: int, context: Context) -> tuple[list[Word], int]:
        """What the runs that start among the first `count` words become, and how many words they use up."""


class _Seat:
    __slots__ = ("before", "filter", "held")

    def __init__(self, one: WordFilter, held: list[Word], before: Iterable[Word]) -> None:
        self.filter, self.held, self.before = one, held, deque(before, LOOK_BACK_WORDS)


class WordStage:
    """Holds back the words that a filter has not decided, across cuts and utterances."""

    def __init__(self, filters: Sequence[WordFilter], language: str | None, redacts: bool = False) -> None:
        self.language = language
        self.redacts = redacts
        """The first filter hides words, so none may pass it by."""
        self.warnings: tuple[str, ...] = ()
        self.held_from = inf
        """The start of the first word that is held back."""
        self._seats = [_Seat(one, [], ()) for one in filters]

    def settle(self, words: list[Word], next_start: float = inf, resumes_at: float = inf) -> list[Word]:
        """Take words that the model will not change, and give those that no filter will change.

        With `resumes_at` in place of `next_start`, only words that are not safe to give out are held back.
        """
        self.held_from = inf
        for seat in self._seats:
            one = seat.filter
            if not seat.held and (not words or one.ignores(words, False)):
                seat.before += words
                continue
            heard = seat.held + words
            context = Context(list(seat.before), next_start, False, self.language, self._warn, resumes_at)
            undecided = one.undecided(heard, context) if next_start < inf or resumes_at < inf else 0
            words, used = (
                one.rewrite(heard, len(heard) - undecided, context) if undecided < len(heard) else ([], 0)
            )
            seat.held = heard[used:]
            seat.before += heard[:used]
            if seat.held:
                self.held_from = seat.held[0].start
                next_start = self.held_from if next_start < inf else inf
        return words

    def preview(self, tentative: list[Word]) -> list[Word]:
        """The held words and the tentative ones, as they would read now."""
        words = tentative
        for seat in self._seats:
            if seat.held or (words and not seat.filter.ignores(words, True)):
                words = seat.held + words
                context = Context(list(seat.before), words[-1].end, True, self.language, _keep_quiet)
                words, _ = seat.filter.rewrite(words, len(words), context)
        return words

    def go_on_from(self, earlier: "WordStage") -> None:
        """For a stream whose options change at `finalize`, perhaps in the middle of a number."""
        self.warnings, self.held_from = earlier.warnings, earlier.held_from
        if self.redacts:
            old = earlier._seats[0]
            self._seats[0] = _Seat(self._seats[0].filter, old.held, old.before)

    def would_hold(self, words: list[Word], next_start: float) -> bool:
        """Whether `settle` would keep any word back."""
        trial = copy(self)
        trial._seats = [_Seat(seat.filter, seat.held, seat.before) for seat in self._seats]
        trial.settle(words, next_start)
        return trial.held_from < inf

    def _warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings += (message,)


def _keep_quiet(_: str) -> None:
    pass
