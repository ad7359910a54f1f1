"""Joining two hearings of the same audio so that no word is lost or doubled."""

import re

from tachy.text.joints import cased_after, handed_over, leading_into
from tachy.text.transcript import Word

SAME_WORD_SECONDS = 0.3
"""How far a word's start may move between two hearings."""
CUT_SHORT_SECONDS = 0.5
"""A word that starts this near the end of a clip may be misheard."""
SECONDS_A_FIGURE = 0.5

_NOT_LETTERS = re.compile(r"\W+")
_FIGURES = re.compile(r"[\d$\u20ac\u00a3%]")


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
    if kept and (twin := _twin(kept[-1], later)) is not None:
        return _changing_at(kept, later[twin:])
    following = words_after(kept[-1], later) if kept else later
    return _abutted(kept, [word for word in following if word.end > middle - reach], earlier + later)


def stitch_at_pause(
    earlier: list[Word], later: list[Word], cut: float, earlier_end: float, stump: Word | None = None
) -> list[Word]:
    """Change from `earlier`, which ran on past a cut, to `later`, which starts there.

    The change comes after a word that both heard, so the text at the cut is that of `earlier`. Failing that,
    a number that spans the cut gives way to `stump`, its part before the cut.
    """
    past = sum(word.end <= cut or word.start <= cut - SAME_WORD_SECONDS for word in earlier)
    twins = _twins(earlier[past:], [word for word in later if word.start < earlier_end])
    if twins:
        # Where one of them skipped words, this keeps the other's.
        index, twin = max(twins, key=lambda pair: pair[0] - pair[1])
        if index or not twin:
            return _changing_at(earlier[: past + index + 1], later[twin:])
        if past:
            said_by = min(spoken_end(earlier[past - 1]), later[twin].start)
            return _abutted(earlier[:past], later[_count_before(said_by, later[:twin]) :], earlier + later)
    kept = [word for word in earlier if word.start <= max(cut, earlier_end - CUT_SHORT_SECONDS)]
    if not later:
        return kept
    kept = [word for word in kept if word.start <= cut or word.end <= later[0].start - SAME_WORD_SECONDS]
    if stump and kept and kept[-1].start == stump.start:
        kept[-1] = stump
    return _abutted(kept, later, earlier + later)


def new_words(words: list[Word], place: int, heard: list[Word]) -> slice:
    """The part of `heard` that falls between `words[place - 1]` and `words[place]`."""
    first, end = 0, len(heard)
    if place:
        twin = _twin(words[place - 1], heard)
        first = _count_before(spoken_end(words[place - 1]), heard) if twin is None else twin + 1
    if place < len(words):
        twin = _twin(words[place], heard)
        end = _count_before(words[place].start, heard) if twin is None else twin
    return slice(first, max(first, end))


def spliced(words: list[Word], place: int, heard: list[Word], new: slice) -> list[Word]:
    """`words` with `heard[new]` at `place`. Where `heard` also holds a neighbour, its marks there count."""
    before, after, nearby = words[:place], words[place:], words + heard
    limit = after[0].start if after else heard[-1].end
    inserted = [
        word if word.end <= limit else word._replace(start=min(word.start, limit), end=limit)
        for word in heard[new]
    ]
    if before and _twin(before[-1], heard) is not None:
        before = _changing_at(before, [heard[new.start - 1], *inserted])
    else:
        before = _abutted(before, inserted, nearby)
    if after and _twin(after[0], heard) is not None:
        shared = after[0]._replace(word=handed_over(heard[new.stop], after[0]).word)
        return [*before, shared, *after[1:]]
    if after:
        before[-1] = leading_into(before[-1], after[0])
    return _abutted(before, after, nearby)


def spoken_end(word: Word) -> float:
    """A model can write all of "$134" while "one hundred" is said."""
    return max(word.end, word.start + SECONDS_A_FIGURE * len(_FIGURES.findall(word.word)))


def _changing_at(earlier: list[Word], later: list[Word]) -> list[Word]:
    """The last of `earlier` is the first of `later`."""
    return [*earlier[:-1], handed_over(earlier[-1], later[0]), *starting_from(earlier[-1].end, later[1:])]


def _abutted(earlier: list[Word], later: list[Word], nearby: list[Word]) -> list[Word]:
    if not earlier or not later:
        return earlier + later
    later = starting_from(earlier[-1].end, later)
    return [*earlier, cased_after(earlier, later[0], {word.word for word in nearby}), *later[1:]]


def _count_before(time: float, words: list[Word]) -> int:
    return sum([word.start + word.end < 2 * time for word in words])


def _twins(earlier: list[Word], later: list[Word]) -> list[tuple[int, int]]:
    """The places of words that both heard. Past the first, words that repeat are left out as ambiguous."""
    ours, theirs = [letters_of(word) for word in earlier], [letters_of(word) for word in later]
    pairs = [
        (index, twin)
        for index, word in enumerate(earlier)
        for twin, other in enumerate(later)
        if ours[index] == theirs[twin] and abs(word.start - other.start) <= 1.5 * SAME_WORD_SECONDS
    ]
    return pairs[:1] + [pair for pair in pairs[1:] if (ours + theirs).count(ours[pair[0]]) == 2]


def _twin(word: Word, words: list[Word]) -> int | None:
    spelling = letters_of(word)
    twins = [
        (distance, index)
        for index, other in enumerate(words)
        if (distance := abs(other.start - word.start)) <= SAME_WORD_SECONDS and letters_of(other) == spelling
    ]
    return min(twins)[1] if twins else None


def letters_of(word: Word) -> str:
    return _NOT_LETTERS.sub("", word.word).casefold()
