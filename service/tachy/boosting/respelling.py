"""Boosting's second stage: finished words that nearly spell a listed phrase take its spelling.

The greedy step cannot take a token back, so it seldom mends a word that went wrong early.
"""

from collections.abc import Sequence
from functools import lru_cache, partial

from tachy.boosting.near_misses import LONGEST_RUN, NearMiss, PhraseIndex
from tachy.text.transcript import Word, rewritten

MAX_GAP_SECONDS = 0.3
UNSURE_RUN = 0.8
"""Words are searched for together below this confidence. Above it they must spell the phrase exactly."""
LIKELY_WORD, SURE_WORD = 0.9, 0.99
"""From each on the search is narrower, and from the second most known words need none."""
REMEMBERED_WORDS = 10_000
CONTEXT_WORDS = 8
"""So many words before a near miss show its language."""


def may_join(word: Word, following: Word) -> bool:
    return round(following.start - word.end, 3) <= MAX_GAP_SECONDS


class Respeller:
    """For one list. It decides from left to right and looks one run ahead, so a stream can use it too."""

    def __init__(self, index: PhraseIndex) -> None:
        self._index = index
        self._nearest = lru_cache(REMEMBERED_WORDS)(partial(index.nearest, 0))
        self._nearest_if_likely = lru_cache(REMEMBERED_WORDS)(partial(index.nearest, LIKELY_WORD))
        self._nearest_if_sure = lru_cache(REMEMBERED_WORDS)(partial(index.nearest, SURE_WORD))
        self.longest_run = min(max(2, *(phrase.words for phrase in index.listed.values())), LONGEST_RUN)

    def respell(self, words: list[Word]) -> list[Word]:
        return self.respell_first(words, len(words))[0]

    def respell_first(
        self, words: list[Word], count: int, before: Sequence[Word] = ()
    ) -> tuple[list[Word], int]:
        """The runs that start among the first `count` words, and how many words they used."""
        nearest, if_likely, if_sure = self._nearest, self._nearest_if_likely, self._nearest_if_sure
        misses = [
            (if_sure if word[3] >= SURE_WORD else if_likely if word[3] >= LIKELY_WORD else nearest)(word[0])
            for word in words
        ]
        openings = self._index.openings
        done: list[Word] = []
        used = 0
        for first, word, miss, following, next_miss in zip(  # noqa: B905
            range(count), words, misses, words[1:] + words[-1:], misses[1:] + misses[-1:]
        ):
            confidence = word[3]
            if (
                confidence < miss[0]
                or confidence < UNSURE_RUN
                or following[3] < UNSURE_RUN
                or miss[1] + next_miss[1] in openings
            ) and first >= used:
                length, text = self._best_run(words, misses, first, before)
                if length:
                    done += words[used:first] + rewritten(words[first : first + length], text)
                    used = first + length
        return done + words[used:count], max(used, count)

    def _best_run(
        self, words: list[Word], misses: list[NearMiss], first: int, before: Sequence[Word]
    ) -> tuple[int, str]:
        best, best_odds = (0, ""), 0.0
        miss, text, confidence = misses[first], words[first].word, words[first].confidence
        letters = miss.letters
        for last in range(first, min(first + self.longest_run, len(words))):
            if last > first:
                if not may_join(words[last - 1], word := words[last]):
                    break
                text, letters = f"{text} {word.word}", letters + misses[last].letters
                confidence = min(confidence, word.confidence)
                if confidence >= UNSURE_RUN and letters not in self._index.listed:
                    continue
                miss = self._nearest(text)
            if confidence < miss.taken_below:
                log_odds = miss.log_odds + self._index.odds.of_doubt(confidence)
                if miss.if_uncounted and not self._counts_hold(
                    before, words[max(first - CONTEXT_WORDS, 0) : first]
                ):
                    log_odds += miss.if_uncounted
                if log_odds >= best_odds:
                    best, best_odds = (last - first + 1, miss.text), log_odds
        return best

    def _counts_hold(self, before: Sequence[Word], latest: list[Word]) -> bool:
        return self._index.language.may_follow([word.word for word in (*before, *latest)[-CONTEXT_WORDS:]])
