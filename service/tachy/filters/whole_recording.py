"""The filters for a recording whose words all come at once. Nothing has to be held or remembered."""

from collections.abc import Sequence
from itertools import compress
from math import inf
from operator import itemgetter

from tachy.filters.stage import ENOUGH, Context, WordFilter, greatest_interest
from tachy.text.transcript import Word

_TEXT = itemgetter(0)
_new = tuple.__new__


class WholeRewriter:
    """It gives what a word stage would. As it keeps no state, all of a request's recordings share one."""

    def __init__(self, filters: Sequence[WordFilter], language: str | None) -> None:
        self._filters, self._language = filters, language
        self._interest = greatest_interest(*[one.interest for one in filters])

    def rewrite(self, words: list[Word], language: str | None = None) -> tuple[list[Word], tuple[str, ...]]:
        """The new words, and any warnings. `language` is the one that the model named."""
        if sum(map(self._interest, map(_TEXT, words))) < ENOUGH:
            return words, ()
        warnings: list[str] = []
        language, places = language or self._language, None
        for one in self._filters:
            if places is None:
                texts = list(map(_TEXT, words))
                places = list(compress(range(len(texts)), map(self._interest, texts)))
                notable = list(map(texts.__getitem__, places))
            if sum(map(one.interest, notable)) >= ENOUGH:
                context = _new(Context, ((), inf, False, language, warnings.append, inf, places))
                given, _ = one.rewrite(words, len(words), context)
                if given != words:
                    words, places = given, None
        return words, tuple(dict.fromkeys(warnings)) if warnings else ()
