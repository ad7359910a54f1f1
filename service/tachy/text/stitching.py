"""Joining two hearings of the same audio so that no word is lost or doubled."""

import re

from tachy.text.transcript import Word

SAME_WORD_SECONDS = 0.3
"""How far a word's start may move between two hearings."""

_NOT_LETTERS = re.compile(r"\W+")


def words_after(last: Word, words: list[Word]) -> list[Word]:
    """Those of `words` that follow `last`, which comes from another hearing."""
    twin = _twin(last, words)
    if twin is None:
        following = [word for word in words if word.start + word.end > 2 * last.end]
    else:
        following = words[twin + 1 :]
    return starting_from(last.end, following)


def starting_from(time: float, words: list[Word]) -> list[Word]:
    return [
        word if word.start >= time else word._replace(start=time, end=max(word.end, time)) for word in words
    ]


def stitch(earlier: list[Word], later: list[Word], overlap_start: float, overlap_end: float) -> list[Word]:
    """Change from `earlier` to `later` near the middle of their overlap, after a word that both heard.

    So the words at either edge are dropped: the model heard them cut short, and took them for the end
    or the start of a sentence.
    """
    middle, reach = (overlap_start + overlap_end) / 2, (overlap_end - overlap_start) / 4
    agreed = [
        index
        for index, word in enumerate(earlier)
        if abs(word.end - middle) <= reach and _twin(word, later) is not None
    ]
    if agreed:
        kept = earlier[: min(agreed, key=lambda index: abs(earlier[index].end - middle)) + 1]
    else:
        kept = [word for word in earlier if word.start + word.end <= 2 * middle]
    if kept:
        later = words_after(kept[-1], later)
    return kept + [word for word in later if word.end > middle - reach]


def _twin(word: Word, words: list[Word]) -> int | None:
    spelling = _letters(word)
    twins = [
        (distance, index)
        for index, other in enumerate(words)
        if (distance := abs(other.start - word.start)) <= SAME_WORD_SECONDS and _letters(other) == spelling
    ]
    return min(twins)[1] if twins else None


def _letters(word: Word) -> str:
    return _NOT_LETTERS.sub("", word.word).casefold()
