"""Boosting's second stage, as a filter."""

from tachy.boosting.respelling import Respeller, may_join
from tachy.filters.stage import Context, in_every_word
from tachy.text.transcript import Word


class RespellingFilter:
    def __init__(self, respeller: Respeller) -> None:
        self._respeller = respeller
        self.interest = in_every_word

    def undecided(self, words: list[Word], context: Context) -> int:
        """The last words may still make one phrase with the next."""
        count, following = 0, words[-1]._replace(start=context.next_start)
        while count < min(len(words), self._respeller.longest_run - 1):
            if not may_join(words[-1 - count], following):
                break
            count += 1
            following = words[-count]
        return count

    def rewrite(self, words: list[Word], count: int, context: Context) -> tuple[list[Word], int]:
        return self._respeller.respell_first(words, count, context.before)
