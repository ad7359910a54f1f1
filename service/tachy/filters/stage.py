"""The word stage: one channel's words go through a list of filters, in a file as in a stream."""

from collections.abc import Callable, Sequence
from copy import copy
from math import inf
from typing import NamedTuple, Protocol

from tachy.text.transcript import Word

LOOK_BACK_WORDS = 16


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


class WordFilter(Protocol):
    """It keeps no state, and its output must not depend on how the words are divided among calls."""

    def undecided(self, words: list[Word], context: Context) -> int:
        """Its look-ahead: how many of the last words a word from `context.next_start` on could change."""

    def rewrite(self, words: list[Word], count: int, context: Context) -> tuple[list[Word], int]:
        """What the runs that start among the first `count` words become, and how many words they use up."""


class _Seat(NamedTuple):
    filter: WordFilter
    held: list[Word]
    before: list[Word]


class WordStage:
    """Holds back the words that a filter has not decided, across cuts and utterances."""

    def __init__(self, filters: Sequence[WordFilter], language: str | None) -> None:
        self.language = language
        self.warnings: tuple[str, ...] = ()
        self.held_from = inf
        """The start of the first word that is held back."""
        self._seats = [_Seat(one, [], []) for one in filters]

    def settle(self, words: list[Word], next_start: float = inf) -> list[Word]:
        """Take words that the model will not change, and give those that no filter will change."""
        seats, self.held_from = [], inf
        for one, held, before in self._seats:
            words = held + words
            done: list[Word] = []
            if words:
                context = Context(before, next_start, False, self.language, self._warn)
                undecided = one.undecided(words, context) if next_start < inf else 0
                done, used = one.rewrite(words, len(words) - undecided, context)
                held, before = words[used:], (before + words[:used])[-LOOK_BACK_WORDS:]
                if held:
                    next_start = self.held_from = held[0].start
            seats.append(_Seat(one, held, before))
            words = done
        self._seats = seats
        return words

    def preview(self, tentative: list[Word]) -> list[Word]:
        """The held words and the tentative ones, as they would read now."""
        words = tentative
        for one, held, before in self._seats:
            if words := held + words:
                context = Context(before, words[-1].end, True, self.language, lambda _: None)
                words, _ = one.rewrite(words, len(words), context)
        return words

    def would_hold(self, words: list[Word], next_start: float) -> bool:
        """Whether `settle` would keep any word back."""
        trial = copy(self)
        trial.settle(words, next_start)
        return trial.held_from < inf

    def _warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings += (message,)
