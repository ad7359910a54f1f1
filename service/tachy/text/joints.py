"""The marks and capitals where the words of two hearings meet.

A model takes each clip for whole sentences, so the capital at its start and the stop at its end say little.
"""

import re
from collections.abc import Iterable, Sequence

from tachy.text.transcript import Word, ends_sentence

_FINAL_MARKS = re.compile(r"\W*$")


def handed_over(earlier: Word, later: Word) -> Word:
    """A word that both heard, with the case of the hearing that led up to it and the marks of the other."""
    text = _without_marks(earlier.word) + later.word.removeprefix(_without_marks(later.word))
    return earlier._replace(word=text)


def cased_after(earlier: Sequence[Word], later: Word, nearby: Iterable[Word]) -> Word:
    """`later`, with a capital if `earlier` ends a sentence, and else without.

    A capital may be a name's, so it goes only if the word is written small `nearby`.
    """
    first, rest = later.word[0], later.word[1:]
    if ends_sentence(earlier, later):
        return later._replace(word=first.upper() + rest) if later.word.islower() else later
    small = _without_marks(first.lower() + rest)
    if any(_without_marks(word.word) == small for word in nearby):
        return later._replace(word=first.lower() + rest)
    return later


def leading_into(earlier: Word, later: Word) -> Word:
    """The last word of a clip, with a comma for its full stop if the sentence goes on."""
    bare = _without_marks(earlier.word)
    if later.word[0].islower() and earlier.word == bare + "." and ends_sentence([earlier], later):
        return earlier._replace(word=bare + ",")
    return earlier


def _without_marks(text: str) -> str:
    return _FINAL_MARKS.sub("", text)
