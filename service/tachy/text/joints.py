"""The marks and capitals where the words of two hearings meet.

A model takes each clip for whole sentences, so the capital at its start and the stop at its end say little.
"""

import re
from collections.abc import Container, Sequence
from functools import cache

from tachy.text.clauses import function_words
from tachy.text.transcript import Word, ends_sentence

_FINAL_MARKS = re.compile(r"\W*$")
_ENGLISH_I = re.compile(r"I\b")


def handed_over(earlier: Word, later: Word) -> Word:
    """A word that both heard, with the case of the hearing that led up to it and the marks of the other."""
    text = _without_marks(earlier.word) + later.word.removeprefix(_without_marks(later.word))
    return earlier._replace(word=text)


def cased_after(earlier: Sequence[Word], later: Word, written: Container[str]) -> Word:
    """`later`, with a capital if `earlier` ends a sentence, and else without.

    A capital may be a name's, so it goes only from a joining word or one that has been `written` small.
    """
    first, rest = later.word[0], later.word[1:]
    if ends_sentence(earlier, later):
        return later._replace(word=first.upper() + rest) if later.word.islower() else later
    if not first.isupper() or _ENGLISH_I.match(later.word):
        return later
    small = _without_marks(first.lower() + rest)
    if small in _joining_words() or any(small + mark in written for mark in ("", *",.?!")):
        return later._replace(word=first.lower() + rest)
    return later


def leading_into(earlier: Word, later: Word) -> Word:
    """The last word of a clip, with a comma for its full stop if the sentence goes on."""
    bare = _without_marks(earlier.word)
    if later.word[0].islower() and earlier.word == bare + "." and ends_sentence([earlier], later):
        return earlier._replace(word=bare + ",")
    return earlier


@cache
def _joining_words() -> frozenset[str]:
    listed = function_words().values()
    return frozenset().union(*(kinds.conjunctions | kinds.leaning for kinds in listed))


def _without_marks(text: str) -> str:
    return _FINAL_MARKS.sub("", text)
